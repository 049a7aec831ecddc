use serde_json::{Value, json};

use super::*;

/// Each state's name, which is also its id, and its type.
const STATES: [(&str, &str); 2] = [("open", "unstarted"), ("closed", "completed")];

fn named(name: &str) -> Value {
    json!({"id": name, "name": name})
}

fn member(name: &str) -> Value {
    if name == "stranger" { Value::Null } else { json!({"id": name, "displayName": name, "app": false}) }
}

fn connection(desk: &Desk, rows: Vec<Value>, after: &Value) -> Value {
    let (nodes, next) = desk.cut(rows, after.as_str().map_or(0, |after| after.parse().unwrap()));
    json!({"nodes": nodes, "pageInfo": {"hasNextPage": next.is_some(), "endCursor": next.map(|at| at.to_string())}})
}

fn within(desk: &Desk, ticket: &Ticket, field: &str, after: &Value) -> Value {
    let relation = |number: &u64| {
        let kind = STATES[usize::from(desk.tickets[*number as usize - 1].closed)].1;
        json!({"type": "blocks", "issue": {"identifier": format!("ENG-{number}"), "state": {"type": kind}}})
    };
    let change = |(by, at, event): &(&str, u64, Event)| {
        json!({
            "createdAt": time(*at), "updatedAt": time(*at), "actor": member(by),
            "botActor": (*by == "stranger").then(|| json!({"type": "integration"})),
            "addedLabels": if let Event::Label(name) = event { json!([named(name)]) } else { Value::Null },
            "toTitle": (*event == Event::Title).then_some("new"), "updatedDescription": *event == Event::Body,
        })
    };
    let rows = match field {
        "labels" => ticket.labels.iter().map(|name| named(name)).collect(),
        "inverseRelations" => ticket.blockers.iter().map(relation).collect(),
        _ => ticket.events.iter().map(change).collect(),
    };
    connection(desk, rows, after)
}

fn issue(desk: &Desk, ticket: &Ticket) -> Value {
    json!({
        "identifier": format!("ENG-{}", ticket.number), "title": ticket.title, "description": ticket.body,
        "url": format!("{}/acme/issue/ENG-{}", desk.url, ticket.number), "priority": 0,
        "createdAt": time(ticket.events[0].1), "updatedAt": time(ticket.updated), "state": named("open"),
        "project": null, "assignee": null, "creator": member(ticket.author),
        "externalUserCreator": (ticket.author == "stranger").then(|| named("stranger")),
        "labels": within(desk, ticket, "labels", &Value::Null),
        "inverseRelations": within(desk, ticket, "inverseRelations", &Value::Null),
    })
}

pub fn serve(call: &Call, desk: &mut Desk) -> Reply {
    if call.authorization != TOKEN {
        return Reply::new(401, json!({"errors": [{"message": "Authentication required"}]}));
    }
    let (query, with) = (text(&call.body["query"]), &call.body["variables"]);
    let (after, input) = (&with["after"], &with["input"]);
    let one_of = |fields: &[&'static str]| *fields.iter().find(|field| query.contains(&format!("{field}("))).unwrap();
    let data = match query.split([' ', '(']).nth(1).unwrap() {
        "Issues" => json!({"issues": connection(desk, desk.open(false).map(|it| issue(desk, it)).collect(), after)}),
        "Names" => {
            let field = one_of(&["workflowStates", "issueLabels"]);
            let mut names = if field == "issueLabels" { LABELS.to_vec() } else { STATES.map(|state| state.0).to_vec() };
            names.retain(|_| with.to_string().contains("\"ENG\""));
            json!({field: connection(desk, names.into_iter().map(named).collect(), after)})
        }
        "Within" => {
            let (field, ticket) =
                (one_of(&["labels", "inverseRelations", "history"]), desk.named(&text(&with["id"])).clone());
            json!({"issue": {field: within(desk, &ticket, field, after)}})
        }
        "Earlier" => {
            let found = desk.tickets.iter().flat_map(|it| &it.comments).filter(|it| it.key == with["id"]);
            let node = |it: &Comment| json!({"url": format!("comment-{}", it.id), "user": {"isMe": it.by == "robot"}});
            json!({"comments": {"nodes": Vec::from_iter(found.map(node))}})
        }
        "Comment" => {
            let id = text(&input["id"]);
            assert_eq!((id.split('-').map(str::len).collect(), &id[14..15]), (vec![8, 4, 4, 4, 12], "4"));
            let number = desk.named(&text(&input["issueId"])).number;
            let comment = desk.say(number, &input["body"], id.into(), None);
            json!({"commentCreate": {"comment": {"url": format!("comment-{}", comment.id)}}})
        }
        _ => {
            let ticket = desk.named(&text(&with["id"]));
            let ids = |key: &str| Vec::from_iter(input[key].as_array().into_iter().flatten().map(text));
            input["stateId"].as_str().inspect(|state| ticket.closed = *state == "closed");
            let success = ids("removedLabelIds").iter().all(|id| ticket.labels.contains(id));
            ticket.relabel(&ids("addedLabelIds"), &ids("removedLabelIds"));
            json!({"issueUpdate": {"success": success}})
        }
    };
    Reply::ok(json!({"data": data}))
}
