fn main() {
    // Otherwise a new file would not be embedded until another changed.
    println!("cargo::rerun-if-changed=page");
}
