//! Real commands under a real keeper.

use std::fs;
use std::path::Path;
use std::time::Duration;

use espalier_process::{Command, Ending, Log, Redactor, Sandbox, Stream, sandbox_on_offer};

fn shell(dir: &Path, text: &str) -> Command {
    Command::as_operator(dir.to_owned(), Duration::from_secs(60)).shell(text)
}

fn run(command: &Command, input: &[u8]) -> (Ending, String) {
    let mut output = Vec::new();
    let exit = command.run(input, &mut |_: Stream, bytes: &[u8]| output.extend_from_slice(bytes)).unwrap();
    (exit.ending, String::from_utf8_lossy(&output).into_owned())
}

#[test]
fn large_input_and_output_flow_at_once() {
    let input = "line\n".repeat(1_000_000);
    assert!(run(&shell(Path::new("/"), "cat; exit 3"), input.as_bytes()) == (Ending::Exited(3), input.clone()));
    assert_eq!(run(&shell(Path::new("/"), "true"), input.as_bytes()).0, Ending::Exited(0));
}

#[test]
fn a_command_has_no_terminal_to_wait_for() {
    assert_ne!(run(&shell(Path::new("/"), "read answer < /dev/tty"), b"").0, Ending::Exited(0));
}

#[test]
fn a_program_that_is_missing_is_an_error() {
    let command = Command { argv: vec!["/no/such/program".into()], ..shell(Path::new("/"), "") };
    let error = command.run(b"", &mut |_: Stream, _: &[u8]| {}).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn a_command_that_ignores_the_request_to_stop_is_killed() {
    let command = shell(Path::new("/"), "trap '' TERM; echo ready; while :; do sleep 1; done");
    let exit = command.run(b"", &mut |_: Stream, _: &[u8]| command.cancel.cancel()).unwrap();
    assert_eq!(exit.ending, Ending::Cancelled);
}

#[test]
fn time_runs_out() {
    let command = Command { timeout: Duration::from_millis(1), ..shell(Path::new("/"), "sleep 600") };
    assert_eq!(run(&command, b"").0, Ending::TimedOut);
}

#[test]
#[cfg(target_os = "linux")]
fn descendants_end_with_the_command_even_after_setsid() {
    let dir = tempfile::tempdir().unwrap();
    let script =
        "setsid sh -c 'setsid sleep 600 & echo $! > pid; wait' & until [ -s pid ]; do sleep 0.01; done; cat pid";
    let (ending, pid) = run(&shell(dir.path(), script), b"");
    assert_eq!(ending, Ending::Exited(0));
    assert!(!Path::new("/proc").join(pid.trim()).exists());
}

#[test]
fn the_sandbox_carves_holes_out_of_what_it_grants() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().canonicalize().unwrap();
    for folder in ["pool/mine", "pool/other", "home/cache", "home/bin", "tmp/checkout", "elsewhere"] {
        fs::create_dir_all(root.join(folder)).unwrap();
        fs::write(root.join(folder).join("file"), "text").unwrap();
    }
    std::os::unix::fs::symlink("pool/other", root.join("link")).unwrap();
    let sandbox = Sandbox {
        own: vec![root.join("pool/mine")],
        writable: vec![root.join("home")],
        shared: vec![root.join("tmp")],
        protected: vec![root.join("home/bin"), root.join("tmp/checkout")],
        hidden: vec![root.join("pool")],
        readable: Vec::new(),
    };
    let succeeds =
        |text| run(&Command { sandbox: Some(sandbox.clone()), ..shell(&root, text) }, b"").0 == Ending::Exited(0);
    for allowed in [
        "cat pool/mine/file elsewhere/file",
        "touch pool/mine/new home/cache/new",
        "echo > /dev/null",
        "echo > /dev/stderr",
    ] {
        assert!(succeeds(allowed), "{allowed}");
    }
    for denied in [
        "cat pool/other/file",
        "cat link/file",
        "ln pool/other/file pool/mine/stolen",
        "echo >> home/bin/file",
        "touch tmp/checkout/new",
        "rm elsewhere/file",
    ] {
        assert_eq!(succeeds(denied), sandbox_on_offer().is_none(), "{denied}");
    }
}

#[test]
fn the_sandbox_follows_a_folder_whose_mtime_was_set_back() {
    let dir = tempfile::tempdir().unwrap();
    let home = dir.path().canonicalize().unwrap();
    fs::create_dir(home.join("bin")).unwrap();
    let sandbox = Sandbox { writable: vec![home.clone()], protected: vec![home.join("bin")], ..Sandbox::default() };
    let confined = |text| run(&Command { sandbox: Some(sandbox.clone()), ..shell(&home, text) }, b"").0;
    // Rules are kept only for folders that have been still for a moment.
    assert_eq!([confined("sleep 0.05"), confined("true")], [Ending::Exited(0); 2]);
    fs::create_dir(home.join("unpacked")).unwrap();
    fs::File::open(&home).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(confined("touch unpacked/new"), Ending::Exited(0));
}

fn logged(secrets: &[&str], write: impl FnOnce(&mut Log)) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    write(&mut Log::new(file.reopen().unwrap(), Redactor::new(secrets)));
    fs::read_to_string(file.path()).unwrap()
}

#[test]
fn a_secret_is_redacted_however_the_reads_split_it() {
    let text = b"a hunter2-long b hunter2 c hunter2";
    for size in 1..text.len() {
        let log = logged(&["hunter2", "hunter2-long"], |log| text.chunks(size).for_each(|chunk| log.write(chunk)));
        assert_eq!(log, "a [redacted] b [redacted] c [redacted]\n");
    }
}

#[test]
fn a_flood_keeps_its_start_and_its_end() {
    let log = logged(&[], |log| {
        log.write(b"first");
        (0..500).for_each(|_| log.write(&[b'.'; 65_536]));
        log.write(b"last");
    });
    assert!(log.starts_with("first") && log.ends_with("last\n") && log.contains("bytes left out]"));
    assert!(log.len() < 9 << 20);
}
