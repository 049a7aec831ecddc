use super::*;

#[test]
#[ignore = "needs scripts/test-real"]
fn land_opens_one_pull_request_and_updates_it_until_a_person_pushes() {
    let shop = Shop::open();
    let (w, trunk) = (&shop.w, shop.fetch("main"));
    let forge = json!({"gitea": {"url": shop.gitea.url, "repo": "acme/shop"}});
    let land = |names: &[&str]| {
        let tasks: serde_json::Map<_, _> = names.iter().map(|name| (name.to_string(), makes(name))).collect();
        let plan = w.plan_file("plan.yaml", "", json!({"forge": forge, "tasks": tasks}));
        w.run(&plan).exits(0);
        w.espalier(&["land", &plan, "--pr"])
    };
    land(&["one"]).exits(0).says("/acme/shop/pulls/1");
    land(&["one", "two"]).exits(0).says("/acme/shop/pulls/1");
    let pulls = shop.pulls();
    let (branch, body) = (pulls[0]["head"]["ref"].as_str().unwrap(), pulls[0]["body"].as_str().unwrap());
    assert!(pulls.len() == 1 && body.contains("test -f one") && body.contains("test -f two"), "{pulls:?}");
    let head = shop.fetch(branch);
    assert!(w.files(&head).contains("one") && w.files(&head).contains("two"));
    assert_eq!([shop.fetch("main"), w.git(&["rev-parse", "main"])], [trunk.clone(), trunk]);

    let theirs = shop.push("maintainer", ("acme/shop", branch), &head, &[("by-hand", "mine\n")]);
    assert_ne!(land(&["one", "two", "three"]).code, Some(0));
    assert_eq!(shop.fetch(branch), theirs);

    shop.sees_head("1", &theirs);
    shop.merge("1", "squash");
    land(&["one", "two", "three"]).exits(0).says("/acme/shop/pulls/2");
    let (trunk, head) = (shop.fetch("main"), shop.fetch(branch));
    assert_eq!(w.git(&["diff", "--name-only", &trunk, &head]), "three");
}
