use serde_json::{Value, json};

use super::*;

fn user(name: &str) -> Value {
    json!({"id": id_of(&PEOPLE, name), "username": name})
}

fn row(desk: &Desk, ticket: &Ticket) -> Value {
    let mut row = json!({
        "id": ticket.number + 1000, "iid": ticket.number, "title": ticket.title, "description": ticket.body,
        "web_url": format!("{}/acme/shop/-/issues/{}", desk.url, ticket.number),
        "state": if ticket.closed { "closed" } else { "opened" }, "author": user(ticket.author),
        "labels": ticket.labels, "assignees": [], "confidential": ticket.title == "Confidential",
        "created_at": time(ticket.events[0].1), "updated_at": time(ticket.updated),
    });
    if let Some(code) = &ticket.code {
        let has = |state| desk.checks.iter().any(|check| check.1 == state);
        let status = [("pending", "running"), ("manual", "manual"), ("failure", "failed")]
            .iter()
            .find(|it| has(it.0))
            .map_or("success", |it| it.1);
        let more = json!({
            "sha": code.head, "source_branch": code.branch, "target_branch": "main", "draft": code.draft,
            "source_project_id": u8::from(code.from_fork), "target_project_id": 0,
            "diff_refs": {"base_sha": "b", "start_sha": "s", "head_sha": code.head},
            "head_pipeline": {"id": 7, "sha": code.head, "status": status},
            "state": if code.merged { "merged" } else { row["state"].as_str().unwrap() },
        });
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    }
    row
}

fn note(id: u64, by: &str, body: &str, system: bool) -> Value {
    json!({"id": id, "body": body, "author": user(by), "system": system, "updated_at": time(id)})
}

/// Runs the one quick action that this knows.
fn obey(ticket: &mut Ticket, body: &Value) {
    ticket.closed |= text(body).replace('\r', "").trim().lines().any(|line| line.to_lowercase().trim_end() == "/close");
}

pub fn serve(call: &Call, desk: &mut Desk) -> Reply {
    if call.authorization != format!("Bearer {TOKEN}") {
        return Reply::refusal(401, "401 Unauthorized");
    }
    let segments = call.segments();
    let path = match &Vec::from_iter(segments.iter().map(String::as_str))[..] {
        ["api", "v4", "user"] => return Reply::ok(user("robot")),
        ["api", "v4", "projects", "acme/shop", rest @ ..] => rest.to_vec(),
        _ => return Reply::refusal(404, "404 Project Not Found"),
    };
    let rows: Vec<Value> = match (call.method.as_str(), &path[..]) {
        ("GET", [kind @ ("issues" | "merge_requests")]) => {
            let is_wanted = |ticket: &&Ticket| {
                ticket.code.is_some() == (*kind == "merge_requests")
                    && (!ticket.closed || call.query("state").unwrap() == "all")
                    && call.query("labels").is_none_or(|label| match label.to_lowercase().as_str() {
                        "none" => ticket.labels.is_empty(),
                        _ => ticket.labels.contains(&label),
                    })
                    && call.query("source_branch").is_none_or(|branch| ticket.code.as_ref().unwrap().branch == branch)
            };
            desk.tickets.iter().filter(is_wanted).map(|ticket| row(desk, ticket)).collect()
        }
        ("GET", ["labels"]) => LABELS.iter().map(|name| json!({"name": name})).collect(),
        ("GET", ["members", "all", id]) => {
            return Reply::ok(json!({"access_level": if *id == "2" { 20 } else { 30 }, "membership_state": "active"}));
        }
        ("GET", ["pipelines", "7", "jobs"]) => {
            let job = |(name, _): &(&str, &str)| json!({"name": name, "allow_failure": false, "failure_reason": "What went wrong", "web_url": "http://127.0.0.1/log"});
            desk.checks.iter().filter(|check| check.1 == "failure").map(job).collect()
        }
        ("POST", ["merge_requests"]) => {
            let Some(ticket) = desk.propose(&call.body["source_branch"], &call.body["description"]) else {
                return Reply::new(409, json!({"message": ["Another open merge request already exists"]}));
            };
            obey(desk.ticket(ticket.number), &call.body["description"]);
            return Reply::new(201, row(desk, &ticket));
        }
        ("GET", [_, name, part]) => {
            let ticket = desk.named(name).clone();
            return read(call, desk, &ticket, part);
        }
        (_, [_, name, rest @ ..]) => return write(call, desk, name.parse().unwrap(), rest),
        _ => return Reply::refusal(404, "404 Not Found"),
    };
    let total = rows.len().to_string();
    desk.paged(call, rows).with("x-total", &total)
}

fn read(call: &Call, desk: &Desk, ticket: &Ticket, part: &str) -> Reply {
    let mut rows = Vec::new();
    for (by, at, event) in &ticket.events {
        rows.extend(match (part, event) {
            ("resource_label_events", Event::Label(name)) => {
                Some(json!({"action": "add", "user": user(by), "label": {"name": name}, "created_at": time(*at)}))
            }
            ("notes", Event::Title) => Some(note(*at, by, "changed title from **a** to **b**", true)),
            ("notes", Event::Body) => Some(note(*at, by, "changed the description", true)),
            ("notes", Event::Tick) => Some(note(*at, by, "marked the checklist item **a** as completed", true)),
            ("versions", Event::Push) => {
                Some(json!({"head_commit_sha": format!("{at:040x}"), "created_at": time(*at)}))
            }
            _ => None,
        });
    }
    match part {
        "notes" => rows.extend(ticket.comments.iter().map(|it| note(it.id, it.by, &it.body, false))),
        "diffs" if call.query("per_page").is_some_and(|size| size.parse::<u64>().unwrap() > 30) => {
            return Reply::refusal(500, "500 Internal Server Error");
        }
        "diffs" => rows.push(json!({"old_path": "price", "new_path": "price", "diff": PATCH})),
        "approvals" => {
            let approvals = ticket.reviews.iter().filter(|it| it.state == "APPROVED");
            return Reply::ok(json!({"approved_by": Vec::from_iter(approvals.map(|it| json!({"user": user(it.by)})))}));
        }
        "reviewers" => rows.extend(ticket.reviews.iter().map(|review| {
            let has = |state| ticket.reviews.iter().any(|it| it.by == review.by && it.state == state);
            let states = [("APPROVED", "approved"), ("CHANGES_REQUESTED", "requested_changes")];
            json!({"user": user(review.by), "state": states.iter().find(|it| has(it.0)).map_or("reviewed", |it| it.1)})
        })),
        "links" => {
            for number in &ticket.blockers {
                rows.push(row(desk, &desk.tickets[*number as usize - 1]));
                rows.last_mut().unwrap()["link_type"] = "is_blocked_by".into();
            }
        }
        // A review is a thread, which is resolved when its author approves.
        "discussions" => {
            let thread = |id, by, body: &str, line: u64, resolved: bool| {
                let mut note = note(id, by, body, false);
                (note["resolvable"], note["resolved"]) = (true.into(), resolved.into());
                note["position"] = json!({"new_path": "price", "new_line": line});
                json!({"individual_note": false, "notes": [note]})
            };
            for review in &ticket.reviews {
                let resolved = ticket.reviews.iter().any(|it| it.by == review.by && it.state == "APPROVED");
                rows.extend(
                    review.remarks.iter().map(|(line, body)| thread(review.id, review.by, body, *line, resolved)),
                );
            }
            for it in &ticket.comments {
                let mut plain = note(it.id, it.by, &it.body, false);
                (plain["resolvable"], plain["confidential"]) = (false.into(), it.internal.into());
                let plain = json!({"individual_note": true, "notes": [plain]});
                rows.push(it.line.map_or(plain, |line| thread(it.id, it.by, &it.body, line, false)));
            }
        }
        _ => {}
    }
    desk.paged(call, rows)
}

fn write(call: &Call, desk: &mut Desk, number: u64, rest: &[&str]) -> Reply {
    let body = &call.body;
    match rest {
        [] => {
            let ticket = desk.ticket(number);
            let names = |key| Vec::from_iter(text(&body[key]).split_terminator(',').map(str::to_owned));
            ticket.relabel(&names("add_labels"), &names("remove_labels"));
            body["state_event"].as_str().inspect(|event| ticket.closed = *event == "close");
            body["description"].as_str().inspect(|description| ticket.body = Some(description.to_string()));
            obey(ticket, &body["description"]);
            let ticket = ticket.clone();
            Reply::ok(row(desk, &ticket))
        }
        ["approve"] if desk.ticket(number).author == "robot" || !desk.ticket(number).reviews.is_empty() => {
            Reply::refusal(401, "401 Unauthorized")
        }
        ["approve"] => {
            desk.review(number, "robot", "APPROVED", "");
            Reply::new(201, json!({}))
        }
        ["unapprove"] => match desk.ticket(number).reviews.pop_if(|it| it.by == "robot") {
            Some(_) => Reply::new(201, json!({})),
            None => Reply::refusal(404, "404 Not found"),
        },
        _ => {
            // An unchanged line needs both of its numbers, and a changed one only its own.
            let lines = ["old_line", "new_line"].map(|side| body["position"][side].as_u64());
            let is_good = matches!(lines, [Some(1), Some(1)] | [Some(2), None] | [None, Some(2)]);
            if rest == ["discussions"] && (desk.refuses_anchors || !is_good) {
                return Reply::refusal(400, "400 Bad request - Note {:line_code=>[\"must be a valid line code\"]}");
            }
            obey(desk.ticket(number), &body["body"]);
            let comment = desk.say(number, &body["body"], Value::Null, lines[1].or(lines[0]));
            let note = note(comment.id, comment.by, &comment.body, false);
            Reply::new(201, if rest == ["notes"] { note } else { json!({"individual_note": false, "notes": [note]}) })
        }
    }
}
