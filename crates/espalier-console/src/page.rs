//! The page's files, embedded as they are written.

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

#[derive(rust_embed::Embed)]
#[folder = "page"]
struct Files;

pub async fn serve(uri: Uri) -> Response {
    let path = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        path => path,
    };
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    match Files::get(path) {
        Some(file) => {
            let preloads = (path == "index.html").then(|| [(header::LINK, preloads())]);
            ([(header::CONTENT_TYPE, kind)], preloads, file.data).into_response()
        }
        None => (StatusCode::NOT_FOUND, "The console has no such page.\n").into_response(),
    }
}

/// Has the browser fetch every module at once, not import by import.
fn preloads() -> String {
    let modules = Files::iter().filter(|path| path.ends_with(".js"));
    modules.map(|path| format!("</{path}>; rel=modulepreload")).collect::<Vec<_>>().join(", ")
}
