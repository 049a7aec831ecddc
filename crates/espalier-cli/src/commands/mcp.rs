//! The same tools as `espalier tool` and `espalier proof`, for agents that speak the Model Context Protocol.

use std::sync::Arc;

use espalier_core::tool::{Effect, ToolSpec};
use espalier_engine::{AttemptTools, Error, Result, Toolbox};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use super::Exit;

pub fn run() -> Result<Exit> {
    let server = Server(match AttemptTools::here() {
        Some(tools) => Arc::new(tools),
        None => espalier_engine::proof_tools(std::path::Path::new("."), &Default::default())?.into(),
    });
    let broke = |error: &dyn std::fmt::Display| Error::System(format!("cannot serve MCP: {error}"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| broke(&error))?;
    let served = runtime.block_on(async {
        let service = server.serve(rmcp::transport::stdio()).await.map_err(|error| broke(&error))?;
        service.waiting().await.map_err(|error| broke(&error))
    });
    runtime.shutdown_background();
    served.map(|_| Exit::Success)
}

struct Server(Arc<dyn Toolbox + Send>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("espalier", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let specs = self.0.list().map_err(|why| ErrorData::internal_error(why, None))?;
        Ok(ListToolsResult::with_all_items(specs.into_iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (toolbox, input) = (self.0.clone(), Value::from(request.arguments.unwrap_or_default()));
        let called = tokio::task::spawn_blocking(move || toolbox.call(&request.name, &input)).await;
        Ok(match called.map_err(|error| ErrorData::internal_error(error.to_string(), None))? {
            // Some model APIs refuse an empty block.
            Ok(answer) if answer.trim().is_empty() => CallToolResult::success(vec![ContentBlock::text("Done.")]),
            Ok(answer) => CallToolResult::success(vec![ContentBlock::text(answer)]),
            Err(why) => CallToolResult::error(vec![ContentBlock::text(why)]),
        }
        .into())
    }
}

fn describe(spec: ToolSpec) -> Tool {
    let mut schema = spec.schema.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
    schema.insert("type".to_owned(), "object".into());
    Tool::new(spec.name, spec.description, schema)
        .with_annotations(ToolAnnotations::new().read_only(spec.effect == Effect::Read))
}
