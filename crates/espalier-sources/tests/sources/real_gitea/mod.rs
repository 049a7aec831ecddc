//! The Gitea adapter against Gitea itself.

#[expect(dead_code, reason = "the tests of the binary use the rest")]
mod server;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use espalier_engine::Source;
use serde_json::{Value, json};
use server::{Gitea, SHOP, next_second};

use crate::{assert_has, call, service};

fn source(gitea: &Gitea, kind: &str, filter: Value) -> Arc<dyn Source> {
    let settings = json!({"url": gitea.url, "repo": "acme/shop", kind: filter});
    service("gitea", &[("GITEA_TOKEN", &gitea.token)]).source(&settings).unwrap()
}

fn issues(gitea: &Gitea) -> Arc<dyn Source> {
    source(gitea, "issues", json!({"labels": "agent"}))
}

#[test]
#[ignore = "needs scripts/test-real"]
fn issues_are_paged_blocked_and_written_to() {
    let gitea = Gitea::start();
    (0..53).for_each(|_| _ = gitea.issue("maintainer", "Title", "Body"));
    gitea.shop("maintainer", "POST", "issues/1/dependencies", json!({"owner": "acme", "repo": "shop", "index": 2}));
    gitea.call("owner", "POST", "/orgs/acme/labels", json!({"name": "Priority/High", "color": "#aa0000"}));
    assert_eq!(source(&gitea, "issues", json!({"labels": "unknown"})).observe().unwrap(), []);
    let source = issues(&gitea);
    let observe = |id: &str| source.observe().unwrap().into_iter().find(|item| item.id == id);
    let (count, first, second) = (source.observe().unwrap().len(), observe("1").unwrap(), observe("2").unwrap());
    assert_eq!((count, &first.needs, &first.hold), (53, &vec!["2".to_owned()], &None));
    for _ in 0..2 {
        call(&*source, "comment", &first, json!({"body": "Hello"}), "key").unwrap();
        call(&*source, "label", &first, json!({"add": ["done", "priority/high"]}), "key").unwrap();
        call(&*source, "label", &first, json!({"remove": ["done"]}), "key").unwrap();
        call(&*source, "set_state", &second, json!({"state": "closed"}), "key").unwrap();
    }
    let after = observe("1").unwrap();
    assert_eq!((after.version, after.priority, after.needs.len()), (first.version, Some(1.0), 0));
    assert_eq!(
        (gitea.list("issues/1/comments").len(), gitea.list("issues/1/labels").len(), observe("2")),
        (1, 2, None)
    );
}

#[test]
#[ignore = "needs scripts/test-real"]
fn edits_and_teams_decide_who_may_start() {
    let gitea = Gitea::start();
    let is_held = || issues(&gitea).observe().unwrap()[0].hold.is_some();
    let edit = |key: &str, text: &str| gitea.shop("stranger", "PATCH", "issues/1", json!({key: text}));
    let release = |when: &str| {
        next_second();
        gitea.label("1", "agent");
        assert_eq!(issues(&gitea).observe().unwrap()[0].hold, None, "{when}");
    };
    gitea.issue("stranger", "Title", "Body");
    (0..55).for_each(|_| _ = gitea.shop("stranger", "POST", "issues/1/comments", json!({"body": "Noise"})));
    assert!(!is_held());
    for key in ["title", "body"] {
        edit(key, "Changed");
        assert!(is_held());
        release(key);
    }

    // In a private repository the time of an edit is unknown, and the stranger is in a team that can only read.
    gitea.call("owner", "PATCH", SHOP, json!({"private": true}));
    let team = |name: &str, level: &str, members: &[&str]| {
        let units = json!({"repo.code": level, "repo.issues": level, "repo.pulls": level});
        let team = json!({"name": name, "permission": level, "units_map": units, "includes_all_repositories": true});
        let id = &gitea.call("owner", "POST", "/orgs/acme/teams", team)["id"];
        for member in members {
            gitea.call("owner", "PUT", &format!("/teams/{id}/members/{member}"), Value::Null);
        }
    };
    team("writers", "write", &["maintainer", "robot"]);
    gitea.shop("owner", "DELETE", "collaborators/maintainer", Value::Null);
    release("with a team that writes");
    team("readers", "read", &["stranger"]);
    assert_has(&issues(&gitea).observe().unwrap_err().message, "make the token's account an administrator");
    gitea.shop("owner", "PUT", "collaborators/robot", json!({"permission": "admin"}));
    release("with a team that reads");
    let running = issues(&gitea);
    assert_eq!(running.observe().unwrap()[0].hold, None);
    next_second();
    edit("body", "Changed again");
    assert!(running.observe().unwrap()[0].hold.is_some());
    assert!(is_held());
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_review_leaves_a_persons_draft_alone_and_clears_its_own() {
    let gitea = Gitea::start();
    gitea.shop("maintainer", "POST", "contents/README", json!({"content": BASE64_STANDARD.encode("Shop\n")}));
    gitea.shop(
        "robot",
        "POST",
        "contents/a%20price",
        json!({"content": BASE64_STANDARD.encode("1\n"), "new_branch": "ours"}),
    );
    let source = source(&gitea, "pulls", json!({}));
    let forge = source.forge().unwrap();
    let [pull, again] = [0, 1].map(|_| forge.open_pull("ours", "main", "Title", "Body").unwrap());
    assert_eq!((&pull, forge.last_pull("other").unwrap()), (&again, None));
    let item = source.observe().unwrap().remove(0);
    let draft = |body: &str| {
        let comments = json!([{"path": "a price", "new_position": 1, "body": body}]);
        gitea.shop(
            "robot",
            "POST",
            "pulls/1/reviews",
            json!({"event": "PENDING", "body": "Draft", "comments": comments}),
        )["id"]
            .clone()
    };
    let input = json!({"body": "Summary", "verdict": "request_changes", "comments": [{"path": "a price", "line": 1, "body": "Low"}]});
    let post = || call(&*source, "review", &item, input.clone(), "key");
    let by_hand = draft("By hand");
    assert_has(&post().unwrap_err().message, "submit or discard it");
    gitea.shop("robot", "DELETE", &format!("pulls/1/reviews/{by_hand}"), Value::Null);
    draft("Left by a crash\n\n<!-- espalier:0 -->");
    assert_eq!(post().unwrap(), post().unwrap());
    let reviews = gitea.list("pulls/1/reviews");
    assert!(reviews.len() == 1 && reviews[0]["comments_count"] == 1 && reviews[0]["state"] == "COMMENT", "{reviews:?}");
    assert_eq!(forge.feedback(&pull).unwrap(), []);
}
