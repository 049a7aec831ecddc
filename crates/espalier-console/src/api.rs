//! What the page reads, and the one way in which it acts.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use espalier_core::text::beginning;
use espalier_engine::{Error, Result, history};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Shared;
use crate::actions::Request;

const RUNS_A_PAGE: u32 = 50;
const LONGEST_DIFF: usize = 4 << 20;
/// A board shows the start of a message, and the task's own page all of it.
const LONGEST_ON_A_CARD: usize = 300;

/// The query of any report. Each takes what it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    plan: String,
    task: String,
    transcript: String,
    text: String,
    page: Option<u64>,
    run: Option<i64>,
}

pub fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/pulse", report(pulse))
        .route("/board", report(board))
        .route("/task", report(|it, asked| history::story(&it.project, &asked.plan, &asked.task)))
        .route("/diff", report(diff))
        .route("/transcript", report(|it, asked| transcript(it, asked)?.page(asked.page.unwrap_or(u64::MAX))))
        .route("/find", report(|it, asked| transcript(it, asked)?.find(&asked.text)))
        .route("/runs", report(runs))
        .route("/run", report(|it, asked| history::run(&it.project, &asked.plan, asked.run.unwrap_or_default())))
        .route("/experiment", report(|it, asked| history::experiment(&it.project, &asked.plan)))
        .route("/actions", post(act))
}

/// A route that reads from the engine, off the server's thread.
fn report<T: Serialize + 'static>(read: fn(&Shared, &Asked) -> Result<T>) -> MethodRouter<Arc<Shared>> {
    get(move |State(shared): State<Arc<Shared>>, Query(asked): Query<Asked>| async move {
        let answered = tokio::task::spawn_blocking(move || answer(read(&shared, &asked))).await;
        answered.unwrap_or_else(|_| answer::<()>(Err(Error::System("the console met a bug of its own".to_owned()))))
    })
}

fn answer<T: Serialize>(result: Result<T>) -> Response {
    let error = match result {
        Ok(value) => return Json(value).into_response(),
        Err(error) => error,
    };
    let status =
        if matches!(error, Error::System(_)) { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::BAD_REQUEST };
    (status, Json(json!({"error": error.to_string(), "next": error.next_step()}))).into_response()
}

/// The page asks for this all the time, and for the rest only when this changes.
fn pulse(shared: &Shared, _: &Asked) -> Result<serde_json::Value> {
    Ok(json!({
        "repository": shared.project.checkout().file_name().unwrap_or_default().to_string_lossy(),
        "now": jiff::Timestamp::now(),
        // Read first, so that the plans are never older than an action's outcome.
        "actions": shared.actions.recent(),
        "plans": history::plans(&shared.project)?,
        "experiments": history::experiments(&shared.project)?,
    }))
}

fn board(shared: &Shared, asked: &Asked) -> Result<history::Board> {
    let mut board = history::board(&shared.project, &asked.plan)?;
    for message in board.cards.iter_mut().filter_map(|card| card.entry.message.as_mut()) {
        *message = beginning(message, LONGEST_ON_A_CARD);
    }
    Ok(board)
}

fn diff(shared: &Shared, asked: &Asked) -> Result<serde_json::Value> {
    let patch = history::diff(&shared.project, &asked.plan, &asked.task)?;
    Ok(json!({"patch": patch[..patch.floor_char_boundary(LONGEST_DIFF)], "is_cut": patch.len() > LONGEST_DIFF}))
}

fn transcript(shared: &Shared, asked: &Asked) -> Result<history::Transcript> {
    history::transcript(&shared.project, &asked.plan, &asked.task, &asked.transcript)
}

fn runs(shared: &Shared, asked: &Asked) -> Result<serde_json::Value> {
    let mut runs = history::runs(&shared.project, &asked.plan, asked.run, RUNS_A_PAGE + 1)?;
    let has_older = runs.len() > RUNS_A_PAGE as usize;
    runs.truncate(RUNS_A_PAGE as usize);
    Ok(json!({"runs": runs, "has_older": has_older}))
}

async fn act(State(shared): State<Arc<Shared>>, Json(request): Json<Request>) -> Response {
    answer(shared.actions.begin(request).map(|number| json!({"number": number})))
}
