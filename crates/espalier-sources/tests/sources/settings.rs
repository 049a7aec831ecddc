//! Settings and tokens. Only a source with a fake's address is ever asked anything.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::fakes::*;
use crate::{assert_has, service};

#[test]
fn a_mistake_is_named_with_its_fix() {
    let with = |key: &str, value| json!({"repo": "acme/shop", "issues": {}, key: value});
    for (name, settings, expected) in [
        ("github", with("isues", json!({})), "`github` has no key `isues`; did you mean `issues`?"),
        ("gitlab", with("issues", json!({"label": "a"})), "`gitlab.issues` has no key `label`; did you mean `labels`?"),
        ("github", with("issues", json!({"approve": true})), "has no key `approve`"),
        ("github", with("issues", json!({"labels": null})), "`github.issues.labels` is empty; "),
        ("github", with("issues", json!({"labels": [true]})), "must be text; "),
        ("github", with("issues", json!(["agent"])), "`github.issues` must be a map; "),
        ("github", with("pulls", json!({})), "both `issues` and `pulls`; "),
        ("github", with("repo", json!("acme/../x")), "write it as in `acme/shop`"),
        ("gitlab", with("repo", json!("acme/shop?x=1")), "write it as in `acme/shop`"),
        ("github", with("url", json!("https://me:hunter2@127.0.0.1")), "with no user name or password"),
        ("github", with("url", json!("file:///hunter2")), "is not a server's address; "),
        ("github", with("token_variable", json!("ghp_hunter2")), "must name a variable"),
        ("github", json!({"repo": "acme/shop"}), "`github.issues` is missing; "),
        ("github", json!({"repo": "acme/shop", "pulls": {"approve": "no"}}), "write `true` or `false`"),
        ("gitea", with("issues", json!({})), "`gitea.url` is missing; "),
        ("linear", json!({"issues": {}}), "`linear.team` is missing; "),
        ("jira", json!("ENG"), "`jira` must be a map; "),
    ] {
        let error = service(name, &[]).source(&settings).err().unwrap();
        assert_has(&error, expected);
        assert!(!error.contains("hunter2"));
    }
}

#[test]
fn a_number_is_a_label() {
    let fake = Fake::start("gitlab");
    for _ in [0, 1] {
        fake.desk().issue("maintainer");
    }
    fake.desk().ticket(2).labels = vec!["2027".to_owned()];
    for labels in [json!(2027), json!([2027]), json!("2027")] {
        let items = fake.source(json!({"issues": {"labels": labels}})).observe().unwrap();
        assert_eq!((items.len(), &*items[0].id), (1, "2"));
    }
}

#[test]
fn a_remote_shows_its_forge_only_by_the_exact_host() {
    let found = |remote: &str| {
        let forge = ALL.iter().find_map(|name| service(name, &[]).forge_at(remote))?;
        Some(format!("{} {}", forge.site(), forge.repository()))
    };
    for (remote, expected) in [
        ("git@github.com:acme/shop.git", Some("https://github.com acme/shop")),
        ("https://me:secret@GitHub.com/acme/shop/", Some("https://github.com acme/shop")),
        ("ssh://git@ssh.github.com:443/acme/shop.git", Some("https://github.com acme/shop")),
        ("git@gitlab.com:acme/web/shop.git", Some("https://gitlab.com acme/web/shop")),
        ("https://codeberg.org/acme/shop.git", Some("https://codeberg.org acme/shop")),
        ("ssh://git@gitea.com/acme/shop", Some("https://gitea.com acme/shop")),
        ("https://github.com.example.invalid/acme/shop", None),
        ("https://github.com@example.invalid/acme/shop", None),
        ("../github.com:acme/shop", None),
    ] {
        assert_eq!(found(remote).as_deref(), expected, "{remote}");
    }
}

#[test]
fn a_token_is_looked_for_only_when_needed_and_only_where_it_belongs() {
    let fake = Fake::start("github");
    let source = |variables: &[(&str, &str)], more| service("github", variables).source(&fake.settings(more)).unwrap();
    let issues = || json!({"issues": {}});
    let message = source(&[("GITHUB_TOKEN", TOKEN)], issues()).observe().unwrap_err().message;
    assert_has(&message, "set GH_ENTERPRISE_TOKEN or GITHUB_ENTERPRISE_TOKEN, or run `gh auth login");
    let message = source(&[("GH_ENTERPRISE_TOKEN", "one\ntwo")], issues()).observe().unwrap_err().message;
    assert!(message.contains("GH_ENTERPRISE_TOKEN") && !message.contains("two") && fake.desk().log.is_empty());
    let chosen = source(&[("MINE", &format!("{TOKEN}\r\n"))], json!({"issues": {}, "token_variable": "MINE"}));
    assert_eq!((chosen.observe().unwrap(), chosen.secret_variables()), (vec![], vec!["MINE".to_owned()]));

    let folder = tempfile::tempdir().unwrap();
    let (gh, asked) = (folder.path().join("gh"), folder.path().join("asked"));
    std::fs::write(&gh, format!("#!/bin/sh\necho \"$*\" >> '{}'\necho {TOKEN}\n", asked.display())).unwrap();
    std::fs::set_permissions(&gh, std::fs::Permissions::from_mode(0o755)).unwrap();
    let by_gh = source(&[("PATH", folder.path().to_str().unwrap())], issues());
    assert!(!asked.exists());
    (0..2).for_each(|_| _ = by_gh.observe().unwrap());
    let host = fake.server.url().replace("http://", "");
    assert_eq!(std::fs::read_to_string(asked).unwrap(), format!("auth token --hostname {host}\n"));
}
