//! GitHub and Gitea.

use serde_json::{Value, json};

use super::*;

fn user(login: &str) -> Value {
    json!({"login": login})
}

fn label(name: &str) -> Value {
    json!({"id": id_of(&LABELS, name), "name": name})
}

fn row(desk: &Desk, ticket: &Ticket) -> Value {
    json!({
        "id": ticket.number + 1000, "number": ticket.number, "title": ticket.title, "body": ticket.body,
        "html_url": format!("{}/acme/shop/issues/{}", desk.url, ticket.number),
        "state": if ticket.closed { "closed" } else { "open" }, "user": user(ticket.author),
        "labels": Vec::from_iter(ticket.labels.iter().map(|name| label(name))), "assignees": [], "milestone": null,
        "created_at": time(ticket.events[0].1), "updated_at": time(ticket.updated),
    })
}

fn issue(desk: &Desk, ticket: &Ticket) -> Value {
    let mut row = row(desk, ticket);
    row["issue_dependencies_summary"] = json!({"total_blocked_by": ticket.blockers.len()});
    if ticket.code.is_some() {
        row["pull_request"] = json!({});
    }
    row
}

fn pull(desk: &Desk, ticket: &Ticket) -> Value {
    let (mut row, code) = (row(desk, ticket), ticket.code.as_ref().unwrap());
    let branch = |name: &str, sha: &str, from_fork: bool| {
        let repo =
            json!({"id": u8::from(from_fork), "full_name": if from_fork { "stranger/shop" } else { "acme/shop" }});
        json!({"ref": name, "label": name, "sha": sha, "repo": repo})
    };
    (row["head"], row["base"]) = (branch(&code.branch, &code.head, code.from_fork), branch("main", "0", false));
    (row["draft"], row["merged_at"]) = (code.draft.into(), code.merged.then(|| time(0)).into());
    row
}

fn said(id: u64, by: &str, body: &str) -> Value {
    json!({"id": id, "user": user(by), "body": body, "html_url": format!("http://127.0.0.1/said/{id}")})
}

fn review(review: &Review, state: &str) -> Value {
    let mut row = said(review.id, review.by, &review.body);
    row["state"] = state.into();
    row
}

fn add_review(call: &Call, desk: &mut Desk, name: &str, is_gitea: bool) -> Reply {
    let number = desk.named(name).number;
    let state = match call.body["event"].as_str() {
        Some("COMMENT") => "COMMENTED",
        Some("REQUEST_CHANGES") => "CHANGES_REQUESTED",
        _ => "APPROVED",
    };
    let line = |it: &Value| ["line", "new_position", "old_position"].iter().find_map(|key| it[key].as_u64()).unwrap();
    let comments = call.body["comments"].as_array().unwrap();
    let is_bad = |it: &Value| desk.refuses_anchors || it["path"] != "price" || line(it) > 2;
    if comments.iter().any(is_bad) {
        return Reply::refusal(if is_gitea && !desk.refuses_anchors { 500 } else { 422 }, "Line could not be resolved");
    }
    if state != "COMMENTED" && desk.ticket(number).author == "robot" {
        return Reply::refusal(422, "Can not do that to your own pull request");
    }
    let remarks = comments.iter().map(|it| (line(it), text(&it["body"]))).collect();
    let (body, commit) = (text(&call.body["body"]), text(&call.body["commit_id"]));
    let added = Review { id: desk.touch(number), by: "robot", state, body, commit, remarks };
    desk.ticket(number).reviews.push(added.clone());
    Reply::ok(review(&added, state))
}

/// What the two do alike. `path` is within the repository.
fn either(call: &Call, desk: &mut Desk, path: &[&str], is_gitea: bool) -> Reply {
    let labels = |ticket: &Ticket| Vec::from_iter(ticket.labels.iter().map(|name| label(name)));
    match (call.method.as_str(), path) {
        ("GET", ["pulls"]) => {
            let from = call.query("head");
            let is_wanted = |ticket: &&Ticket| {
                let is_from = |code: &Code| from.as_ref().is_none_or(|from| *from == format!("acme:{}", code.branch));
                ticket.code.as_ref().is_some_and(is_from) && (!ticket.closed || call.query("state").unwrap() == "all")
            };
            let mut rows = Vec::from_iter(desk.tickets.iter().filter(is_wanted).map(|ticket| pull(desk, ticket)));
            if call.query("sort").is_none() {
                rows.reverse();
            }
            desk.paged(call, rows)
        }
        ("POST", ["pulls"]) => match desk.propose(&call.body["head"], &call.body["body"]) {
            Some(ticket) => Reply::new(201, pull(desk, &ticket)),
            None => Reply::refusal(if is_gitea { 409 } else { 422 }, "A pull request already exists"),
        },
        ("GET" | "PATCH", [kind @ ("issues" | "pulls"), name]) => {
            let ticket = desk.named(name);
            call.body["state"].as_str().inspect(|state| ticket.closed = *state == "closed");
            call.body["body"].as_str().inspect(|body| ticket.body = Some(body.to_string()));
            let ticket = ticket.clone();
            Reply::ok(if *kind == "pulls" { pull(desk, &ticket) } else { issue(desk, &ticket) })
        }
        ("GET", ["issues", name, "dependencies", ..]) => {
            let blockers = desk.named(name).blockers.clone();
            desk.paged(call, blockers.iter().map(|number| issue(desk, &desk.tickets[*number as usize - 1])))
        }
        ("GET", ["issues", name, "comments"]) => {
            let rows = Vec::from_iter(desk.named(name).comments.iter().map(|it| said(it.id, it.by, &it.body)));
            if is_gitea { Reply::ok(rows.into()) } else { desk.paged(call, rows) }
        }
        ("POST", ["issues", name, "comments"]) => {
            let comment = desk.say(name.parse().unwrap(), &call.body["body"], Value::Null, None);
            Reply::new(201, said(comment.id, comment.by, &comment.body))
        }
        ("GET", ["labels"]) => desk.paged(call, LABELS.map(label)),
        ("GET", ["issues", name, "labels"]) => Reply::ok(labels(desk.named(name)).into()),
        ("POST", ["issues", name, "labels"]) => {
            let named = |it: &Value| it.as_u64().map_or(text(it), |id| LABELS[id as usize].to_owned());
            desk.named(name).relabel(&Vec::from_iter(call.body["labels"].as_array().unwrap().iter().map(named)), &[]);
            Reply::ok(labels(desk.named(name)).into())
        }
        ("DELETE", ["issues", name, "labels", label]) => {
            let label = if is_gitea { LABELS[label.parse::<usize>().unwrap()] } else { label };
            desk.named(name).relabel(&[], &[label.to_owned()]);
            Reply::ok(labels(desk.named(name)).into())
        }
        ("GET", ["pulls", name, "reviews"]) => {
            let state = |state| if is_gitea && state == "CHANGES_REQUESTED" { "REQUEST_CHANGES" } else { state };
            let rows = Vec::from_iter(desk.named(name).reviews.iter().map(|it| review(it, state(it.state))));
            desk.paged(call, rows)
        }
        ("POST", ["pulls", name, "reviews"]) => add_review(call, desk, name, is_gitea),
        _ => Reply::refusal(404, "Not Found"),
    }
}

fn status(key: &str, (name, state): &(&str, &str)) -> Value {
    json!({"context": name, key: state, "description": "What went wrong", "target_url": "http://127.0.0.1/log"})
}

fn wrapped(key: &str, mut reply: Reply) -> Reply {
    reply.body = json!({key: reply.body});
    reply
}

fn github_graphql(call: &Call, desk: &mut Desk) -> Reply {
    let data = match call.body["variables"]["number"].as_u64() {
        Some(number) => {
            let edited = desk.ticket(number).last(&Event::Body).map(|(_, at)| at);
            json!({"repository": {"issueOrPullRequest": {"lastEditedAt": edited}}})
        }
        None => json!({"viewer": user("robot")}),
    };
    Reply::ok(json!({"data": data}))
}

pub fn github(call: &Call, desk: &mut Desk) -> Reply {
    if call.authorization != format!("Bearer {TOKEN}") {
        return Reply::refusal(401, "Bad credentials");
    }
    let segments = call.segments();
    let path = match &Vec::from_iter(segments.iter().map(String::as_str))[..] {
        ["api", "graphql"] => return github_graphql(call, desk),
        ["api", "v3", "repos", "acme" | "stranger", "shop", rest @ ..] => rest.to_vec(),
        _ => return Reply::refusal(404, "Not Found"),
    };
    match (call.method.as_str(), &path[..]) {
        ("GET", ["issues"]) => {
            let has_label = |it: &&Ticket| call.query("labels").is_none_or(|label| it.labels.contains(&label));
            desk.paged(call, desk.tickets.iter().filter(|it| !it.closed).filter(has_label).map(|it| issue(desk, it)))
        }
        ("GET", ["issues", name, "events"]) => {
            let event = |(by, at, event): &(&str, u64, Event)| match event {
                Event::Label(name) => Some(
                    json!({"event": "labeled", "actor": user(by), "created_at": time(*at), "label": {"name": name}}),
                ),
                Event::Title => Some(json!({"event": "renamed", "actor": user(by), "created_at": time(*at)})),
                Event::Body | Event::Tick | Event::Push => None,
            };
            let rows = Vec::from_iter(desk.named(name).events.iter().filter_map(event));
            desk.paged(call, rows)
        }
        ("GET", ["activity"]) => {
            let latest = |ticket: &Ticket| {
                let code =
                    ticket.code.as_ref().filter(|it| call.query("ref") == Some(format!("refs/heads/{}", it.branch)))?;
                let (by, at) = ticket.last(&Event::Push)?;
                Some(json!({"after": code.head, "timestamp": at, "actor": user(by)}))
            };
            Reply::ok(desk.tickets.iter().filter_map(latest).collect())
        }
        ("GET", ["collaborators", who, "permission"]) => {
            Reply::ok(json!({"permission": if *who == "stranger" { "read" } else { "write" }}))
        }
        ("GET", ["pulls", _, "files"]) => desk.paged(call, [json!({"filename": "price", "patch": PATCH})]),
        ("GET", ["pulls", name, "comments"]) => {
            let mut rows = Vec::new();
            for Review { id, remarks, .. } in &desk.named(name).reviews {
                let row = |(line, body): &_| json!({"pull_request_review_id": id, "path": "price", "line": line, "body": body});
                rows.extend(remarks.iter().map(row));
            }
            desk.paged(call, rows)
        }
        // The first check is a status, and the others are runs.
        ("GET", ["commits", _, "status"]) => {
            wrapped("statuses", desk.paged(call, desk.checks.first().map(|check| status("state", check))))
        }
        ("GET", ["commits", _, "check-runs"] | ["actions", "runs"]) => {
            let run = |(name, state): &(&str, &str)| {
                let (status, conclusion) =
                    if *state == "pending" { ("queued", None) } else { ("completed", Some(state)) };
                let mut run = json!({"name": name, "status": status, "conclusion": conclusion, "html_url": "http://127.0.0.1/log"});
                if path[0] == "commits" {
                    run["output"] = json!({"title": null, "summary": "What went wrong"});
                }
                run
            };
            let key = if path[0] == "commits" { "check_runs" } else { "workflow_runs" };
            wrapped(key, desk.paged(call, desk.checks.iter().skip(1).map(run)))
        }
        _ => either(call, desk, &path, false),
    }
}

pub fn gitea(call: &Call, desk: &mut Desk) -> Reply {
    if call.authorization != format!("Bearer {TOKEN}") {
        return Reply::refusal(401, "invalid username, password or token");
    }
    let segments = call.segments();
    let path = match &Vec::from_iter(segments.iter().map(String::as_str))[..] {
        ["api", "v1", "user"] => return Reply::ok(user("robot")),
        ["acme", "shop", "issues", name, "content-history", "list"] => {
            let edit = |(_, at)| json!({"name": format!("edited <relative-time datetime=\"{at}\">")});
            return Reply::ok(json!({"results": Vec::from_iter(desk.named(name).last(&Event::Body).map(edit))}));
        }
        ["api", "v1", "repos", "acme", "shop", rest @ ..] => rest.to_vec(),
        _ => return Reply::refusal(404, "not found"),
    };
    match (call.method.as_str(), &path[..]) {
        // As Gitea does with a label that it does not know, this takes no notice of `labels`.
        ("GET", ["issues"]) => desk.paged(call, desk.open(false).map(|ticket| row(desk, ticket))),
        ("GET", ["issues", name, "timeline"]) => {
            let event = |(by, at, event): &(&str, u64, Event)| {
                let (kind, body, label) = match event {
                    Event::Label(name) => ("label", "1".to_owned(), label(name)),
                    Event::Title => ("change_title", String::new(), Value::Null),
                    Event::Push => {
                        ("pull_push", json!({"commit_ids": [format!("{at:040x}")]}).to_string(), Value::Null)
                    }
                    Event::Body | Event::Tick => return None,
                };
                Some(json!({"type": kind, "user": user(by), "body": body, "label": label, "created_at": time(*at)}))
            };
            let rows = Vec::from_iter(desk.named(name).events.iter().filter_map(event));
            if call.query("page").is_some() { desk.paged(call, rows) } else { Reply::ok(rows.into()) }
        }
        ("GET", ["assignees"]) => Reply::ok(json!([user("robot"), user("maintainer")])),
        ("GET", ["teams"]) => Reply::refusal(405, "repo is not owned by an organization"),
        ("GET", ["pulls", name]) if name.ends_with(".diff") => {
            Reply::ok(format!("diff --git a/price b/price\n--- a/price\n+++ b/price\n{PATCH}").into())
        }
        ("GET", ["pulls", name, "reviews", id, "comments"]) => {
            let review = desk.named(name).reviews.iter().find(|review| review.id.to_string() == *id).unwrap();
            let row =
                |(line, body): &_| json!({"path": "price", "position": line, "original_position": 0, "body": body});
            Reply::ok(review.remarks.iter().map(row).collect())
        }
        ("GET", ["commits", _, "status"]) => {
            wrapped("statuses", desk.paged(call, desk.checks.iter().map(|check| status("status", check))))
        }
        _ => either(call, desk, &path, true),
    }
}
