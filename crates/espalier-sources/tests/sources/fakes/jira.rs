use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::*;

/// A value that no field has.
const UNKNOWN: &str = "Limbo";

/// The stranger has an Atlassian account, but no part in the project.
fn user(name: &str) -> Value {
    json!({"accountId": name, "displayName": name, "accountType": "atlassian"})
}

fn jira_time(tick: u64) -> String {
    time(tick).replace('Z', ".000+0000")
}

fn status(ticket: &Ticket) -> Value {
    let (name, category) = if ticket.closed { ("closed", "done") } else { ("open", "new") };
    json!({"name": name, "statusCategory": {"key": category}})
}

fn issue(desk: &Desk, ticket: &Ticket) -> Value {
    let blocks = json!({"name": "Blocks", "inward": "is blocked by", "outward": "blocks"});
    let link = |number: &u64| {
        let fields = json!({"status": status(&desk.tickets[*number as usize - 1])});
        json!({"type": blocks, "inwardIssue": {"key": format!("ENG-{number}"), "fields": fields}})
    };
    let mut links = Vec::from_iter(ticket.blockers.iter().map(link));
    links.push(json!({"type": blocks, "outwardIssue": {"key": "ENG-999"}}));
    // A body that is JSON stands for a whole document.
    let document = |body: &String| {
        let paragraph = json!({"type": "paragraph", "content": [{"type": "text", "text": body}]});
        json!({"type": "doc", "version": 1, "content": serde_json::from_str(body).unwrap_or(json!([paragraph]))})
    };
    json!({"id": ticket.number.to_string(), "key": format!("ENG-{}", ticket.number), "fields": {
        "summary": ticket.title, "description": ticket.body.as_ref().map(document), "status": status(ticket),
        "labels": ticket.labels, "priority": null, "issuetype": {"name": "Bug"}, "issuelinks": links,
        "creator": user(ticket.author), "assignee": null, "security": null,
        "created": jira_time(ticket.events[0].1), "updated": jira_time(ticket.updated),
    }})
}

fn by_offset(call: &Call, desk: &Desk, key: &str, rows: Vec<Value>) -> Reply {
    Reply::ok(json!({"total": rows.len(), key: desk.cut(rows, call.query("startAt").unwrap().parse().unwrap()).0}))
}

pub fn serve(call: &Call, desk: &mut Desk) -> Reply {
    let is_known =
        call.authorization == format!("Basic {}", BASE64_STANDARD.encode(format!("robot@example.invalid:{TOKEN}")));
    let (segments, body) = (call.segments(), &call.body);
    let comment = |it: &Comment| json!({"id": it.id.to_string(), "author": user(it.by)});
    match (call.method.as_str(), &Vec::from_iter(segments.iter().skip(3).map(String::as_str))[..]) {
        ("GET", ["search", "jql"]) => {
            let jql = call.query("jql").unwrap();
            let is_visible = is_known && jql.starts_with("project = \"ENG\"") && !jql.contains(UNKNOWN);
            let rows = desk.open(false).filter(|_| is_visible).map(|ticket| issue(desk, ticket)).collect();
            let start = call.query("nextPageToken").map_or(0, |at| at.strip_prefix("&+").unwrap().parse().unwrap());
            let (issues, next) = desk.cut(rows, start);
            Reply::ok(
                json!({"issues": issues, "isLast": next.is_none(), "nextPageToken": next.map(|at| format!("&+{at}"))}),
            )
        }
        ("POST", ["jql", "parse"]) => {
            let mut parsed = json!({"query": body["queries"][0]});
            if call.query("validation").unwrap() == "strict" && text(&parsed["query"]).contains(UNKNOWN) {
                parsed["errors"] = json!([format!("The value '{UNKNOWN}' does not exist for the field.")]);
            }
            Reply::ok(json!({"queries": [parsed]}))
        }
        _ if !is_known => Reply::new(401, "Client must be authenticated to access this resource.".into()),
        ("GET", ["myself"]) => Reply::ok(user("robot")),
        ("GET", ["project", "ENG"]) => Reply::ok(json!({"key": "ENG"})),
        ("GET", ["user", "assignable", "search"]) => {
            Reply::ok(call.query("accountId").filter(|id| id != "stranger").iter().map(|id| user(id)).collect())
        }
        ("GET", ["issue", name]) => {
            let ticket = desk.named(name).clone();
            Reply::ok(issue(desk, &ticket))
        }
        ("PUT", ["issue", name]) => {
            let steps = body["update"]["labels"].as_array().unwrap();
            let names = |verb| Vec::from_iter(steps.iter().filter_map(|step| step.get(verb)).map(text));
            desk.named(name).relabel(&names("add"), &names("remove"));
            Reply::new(204, Value::Null)
        }
        ("GET", ["issue", name, "changelog"]) => {
            let change = |(by, at, event): &(&str, u64, Event)| {
                let item = match event {
                    Event::Label(name) => {
                        json!({"field": "labels", "fromString": "other", "toString": format!("{name} other")})
                    }
                    Event::Title => json!({"field": "summary"}),
                    _ => json!({"field": "description"}),
                };
                json!({"author": user(by), "created": jira_time(*at), "items": [item]})
            };
            // The label that an issue is opened with is no change.
            let rows = desk.named(name).events.iter().skip(1).map(change).collect();
            by_offset(call, desk, "values", rows)
        }
        ("GET", ["issue", name, "comment"]) => {
            let rows = desk.named(name).comments.iter().map(comment).collect();
            by_offset(call, desk, "comments", rows)
        }
        // A service desk would send any other comment to its customer.
        ("POST", ["issue", name, "comment"])
            if body["properties"][1] == json!({"key": "sd.public.comment", "value": {"internal": true}}) =>
        {
            let number = desk.named(name).number;
            Reply::new(
                201,
                comment(&desk.say(number, &body["body"].to_string().into(), body["properties"][0].clone(), None)),
            )
        }
        ("GET", ["comment", id, "properties", key]) => {
            let mut all = desk.tickets.iter().flat_map(|ticket| &ticket.comments);
            let found = all.find(|it| it.id.to_string() == *id && it.key["key"] == *key);
            found
                .map_or(Reply::new(404, json!({"errorMessages": ["No such property"]})), |it| Reply::ok(it.key.clone()))
        }
        ("GET", ["issue", name, "transitions"]) => {
            let to = if desk.named(name).closed { "open" } else { "closed" };
            Reply::ok(json!({"transitions": [{"id": "31", "name": "Move it", "to": {"name": to}}]}))
        }
        ("POST", ["issue", name, "transitions"]) if body["transition"]["id"] == "31" => {
            desk.named(name).closed ^= true;
            Reply::new(204, Value::Null)
        }
        _ => Reply::new(404, json!({"errorMessages": ["Not found"], "errors": {}})),
    }
}
