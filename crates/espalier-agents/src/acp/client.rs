//! The client's side of the protocol, on the SDK. It has no thread and does no I/O: it is given
//! the agent's lines, and asked for its own.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, Implementation, InitializeRequest, LoadSessionRequest, McpServer, NewSessionRequest,
    PermissionOptionKind, PromptRequest, PromptResponse, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, ResumeSessionRequest, SelectedPermissionOutcome, SessionConfigOptionCategory, SessionId,
    SessionNotification, SessionUpdate, SetSessionConfigOptionRequest,
};
use agent_client_protocol::{self as sdk, Error, Lines, UntypedMessage, on_receive_notification, on_receive_request};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::channel::oneshot;
use futures::executor::LocalPool;
use futures::task::LocalSpawnExt;
use futures::{FutureExt, SinkExt, StreamExt};

/// One turn, as the protocol needs it.
pub struct Errand {
    pub folder: PathBuf,
    pub servers: Vec<McpServer>,
    pub model: Option<String>,
    pub resume: Option<String>,
    pub message: String,
}

pub enum News {
    /// The prompt is on its way, in a session that can be taken up again if it has an id here.
    Prompted(Option<String>),
    Update(Box<SessionUpdate>),
    Ended(Result<PromptResponse, Setback>),
}

pub enum Setback {
    /// The session could not be taken up.
    Forgotten,
    /// The agent cannot do what the plan asks: the rest of a sentence about it.
    Unfit(String),
    Error(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub struct Client {
    pool: LocalPool,
    incoming: UnboundedSender<io::Result<String>>,
    outgoing: UnboundedReceiver<String>,
    news: Receiver<News>,
    cancel: Option<oneshot::Sender<()>>,
}

impl Client {
    pub fn new(errand: Errand) -> io::Result<Self> {
        let ((incoming, from_agent), (to_agent, outgoing)) = (unbounded(), unbounded());
        let ((tell, news), (cancel, cancelled)) = (channel(), oneshot::channel());
        let (updates, pool) = (tell.clone(), LocalPool::new());
        let connection = sdk::Client
            .v1()
            .on_receive_notification(
                async move |notification: SessionNotification, _| {
                    _ = updates.send(News::Update(Box::new(notification.update)));
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async |request: RequestPermissionRequest, responder, _| responder.respond(permit(&request)),
                on_receive_request!(),
            )
            // Files and terminals are not offered: the agent uses its own, inside the sandbox.
            .on_receive_request(
                async |_: UntypedMessage, responder, _| responder.respond_with_error(Error::method_not_found()),
                on_receive_request!(),
            );
        let converse = async move {
            let transport = Lines::new(to_agent.sink_map_err(io::Error::other), from_agent);
            let ended =
                connection.connect_with(transport, async |agent| Ok(errand.run(&agent, &tell, cancelled).await));
            let ended = ended.await.unwrap_or_else(|error| Err(error.into()));
            _ = tell.send(News::Ended(ended));
        };
        pool.spawner().spawn_local(converse).map_err(io::Error::other)?;
        Ok(Self { pool, incoming, outgoing, news, cancel: Some(cancel) })
    }

    pub fn hear(&mut self, line: String) {
        _ = self.incoming.unbounded_send(Ok(line));
    }

    /// Asks the agent to end its turn.
    pub fn cancel(&mut self) {
        _ = self.cancel.take().map(|cancel| cancel.send(()));
    }

    /// Goes as far as it can with what it has heard.
    pub fn advance(&mut self) -> Vec<News> {
        self.pool.run_until_stalled();
        self.news.try_iter().collect()
    }

    pub fn lines_for_agent(&mut self) -> Vec<u8> {
        let lines = std::iter::from_fn(|| self.outgoing.next().now_or_never().flatten());
        lines.map(|line| line + "\n").collect::<String>().into_bytes()
    }
}

/// Nobody is there to ask, and the sandbox sets the bounds. A standing permission might be saved, so it comes second.
fn permit(request: &RequestPermissionRequest) -> RequestPermissionResponse {
    let offered = |kind| request.options.iter().find(|option| option.kind == kind);
    let option = offered(PermissionOptionKind::AllowOnce).or_else(|| offered(PermissionOptionKind::AllowAlways));
    RequestPermissionResponse::new(option.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    }))
}

impl Errand {
    async fn run(
        self,
        agent: &ConnectionTo<sdk::Agent>,
        tell: &Sender<News>,
        cancelled: oneshot::Receiver<()>,
    ) -> Result<PromptResponse, Setback> {
        let Self { folder, servers, model, resume, message } = self;
        let us = Implementation::new("espalier", env!("CARGO_PKG_VERSION"));
        let hello =
            agent.send_request(InitializeRequest::new(ProtocolVersion::V1).client_info(us)).block_task().await?;
        if hello.protocol_version != ProtocolVersion::V1 {
            return Err(Setback::Unfit(format!("speaks version {} of the protocol, not 1", hello.protocol_version)));
        }
        let can_resume = hello.agent_capabilities.session_capabilities.resume.is_some();
        let can_load = hello.agent_capabilities.load_session;
        let (session, options) = match resume.map(SessionId::new) {
            None => {
                let new = agent.send_request(NewSessionRequest::new(folder).mcp_servers(servers)).block_task().await?;
                (new.session_id, new.config_options)
            }
            Some(id) if can_resume => {
                let request = ResumeSessionRequest::new(id.clone(), folder).mcp_servers(servers);
                (id, agent.send_request(request).block_task().await.or(Err(Setback::Forgotten))?.config_options)
            }
            Some(id) if can_load => {
                let request = LoadSessionRequest::new(id.clone(), folder).mcp_servers(servers);
                (id, agent.send_request(request).block_task().await.or(Err(Setback::Forgotten))?.config_options)
            }
            Some(_) => return Err(Setback::Forgotten),
        };
        let selector = options.into_iter().flatten().find(|it| it.category == Some(SessionConfigOptionCategory::Model));
        if let Some((model, selector)) = model.zip(selector) {
            let choice = SetSessionConfigOptionRequest::new(session.clone(), selector.id, &*model);
            let refused = |error: Error| Setback::Unfit(format!("refuses the model `{model}`: {}", error.message));
            agent.send_request(choice).block_task().await.map_err(refused)?;
        }

        _ = tell.send(News::Prompted((can_resume || can_load).then(|| session.to_string())));
        let answer = agent.send_request(PromptRequest::new(session.clone(), vec![message.into()]));
        let connection = agent.clone();
        agent.spawn(async move {
            if cancelled.await.is_ok() {
                connection.send_notification(CancelNotification::new(session))
            } else {
                Ok(())
            }
        })?;
        Ok(answer.block_task().await?)
    }
}
