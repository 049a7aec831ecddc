//! The conductor's end. It runs the workflows itself, so that it hears of a dead worker even if that was the last one.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use espalier_engine::{Cancel, Error, Executor, Result, Ticket};
use temporalio_client::errors::{WorkflowGetResultError, WorkflowStartError};
use temporalio_client::{Client, WorkflowIdReusePolicy, WorkflowStartOptions};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use crate::attempt::{Answer, EspalierAttempt, PULSE};
use crate::connection::{Settings, runtime};

/// How long the server may be away before its attempts count as lost.
const PATIENCE: Duration = Duration::from_hours(1);

pub struct Temporal {
    runtime: tokio::runtime::Handle,
    client: Client,
    settings: Settings,
}

impl Temporal {
    /// The connection lasts for as long as the process does.
    pub fn connect(settings: Settings) -> Result<Self> {
        let (ready, connected) = mpsc::channel();
        std::thread::spawn(move || {
            let failed = runtime().and_then(|runtime| runtime.block_on(host_workflows(settings, &ready)));
            failed.map_err(|error| ready.send(Err(error)).is_ok())
        });
        connected.recv().map_err(|_| Error::System("cannot start the Temporal client".to_owned()))?
    }
}

fn workflow_queue(settings: &Settings) -> String {
    format!("{}.conductors", settings.task_queue)
}

async fn host_workflows(settings: Settings, ready: &mpsc::Sender<Result<Temporal>>) -> Result<()> {
    let client = settings.connect().await?;
    let runtime = Runtime::from_current_tokio(Default::default()).map_err(|error| settings.unusable(&error))?;
    let options = WorkerOptions::new(workflow_queue(&settings)).register_workflow::<EspalierAttempt>();
    // A cached workflow would wait for a conductor that has died.
    let options = options.map_err(|error| settings.unusable(&error))?.max_cached_workflows(0).build();
    let mut worker = Worker::new(&runtime, client.clone(), options).map_err(|error| settings.unusable(&error))?;
    // An unknown namespace, for one, shows only here.
    let absent = client.get_workflow_handle::<EspalierAttempt>("espalier").describe(Default::default()).await;
    if let Some(error) = absent.err().filter(|error| !format!("{error:?}").contains("workflow not found")) {
        return Err(settings.unusable(&error));
    }
    _ = ready.send(Ok(Temporal { runtime: tokio::runtime::Handle::current(), client, settings: settings.clone() }));
    worker.run().await.map_err(|error| settings.unusable(&error))
}

impl Executor for Temporal {
    fn dispatch(&self, ticket: Ticket, cancel: Cancel) -> Receiver<Answer> {
        let (client, settings, (sender, answer)) = (self.client.clone(), self.settings.clone(), mpsc::channel());
        self.runtime.spawn(async move {
            let (id, mut trouble_began) = (format!("espalier-{}", ticket.id), None);
            let answer = loop {
                let began = Instant::now();
                match see_through(&client, &settings, &id, &ticket, &cancel).await {
                    Ok(answer) => break answer,
                    Err(_) if began.elapsed() > Duration::from_mins(2) => trouble_began = None,
                    Err(why) if trouble_began.get_or_insert(began).elapsed() > PATIENCE => {
                        break Err(format!("the Temporal server cannot be reached ({why})"));
                    }
                    Err(_) => tokio::time::sleep(PULSE).await,
                }
            };
            _ = sender.send(answer);
        });
        answer
    }
}

/// Safe to repeat. An error is the connection's, and says nothing of the attempt.
async fn see_through(
    client: &Client,
    settings: &Settings,
    id: &str,
    ticket: &Ticket,
    cancel: &Cancel,
) -> Result<Answer, String> {
    let options = WorkflowStartOptions::new(workflow_queue(settings), id)
        .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate)
        .task_timeout(Duration::from_secs(3))
        .build();
    if !cancel.is_cancelled() {
        let input = (ticket.clone(), settings.queue_for(ticket.kind.as_deref()));
        match client.start_workflow(EspalierAttempt::run, input, options).await {
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => {}
            Err(error) => return Err(error.to_string()),
        }
    }
    let handle = client.get_workflow_handle::<EspalierAttempt>(id);
    let pass_on_a_cancel = async {
        while !cancel.is_cancelled() || handle.cancel(Default::default()).await.is_err() {
            tokio::time::sleep(PULSE / 10).await;
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = handle.get_result(Default::default()) => result,
        never = pass_on_a_cancel => never,
    };
    match result {
        Err(WorkflowGetResultError::Rpc(status)) => Err(status.message().to_owned()),
        result => Ok(result.unwrap_or_else(|error| Err(format!("Temporal ended it ({error})")))),
    }
}
