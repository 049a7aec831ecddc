//! The workflow of one attempt, and its one activity.

use std::sync::Arc;
use std::time::{Duration, Instant};

use espalier_engine::{Cancel, Ticket, Worker};
use temporalio_client::{ActivityIdentifier, RpcOptions};
use temporalio_common::RetryPolicy;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, TimeoutType, WorkflowContext, WorkflowResult,
};

pub const PULSE: Duration = Duration::from_secs(1);
/// After this much silence the server gives a worker up, and a worker gives up its attempt.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
const LONGEST_QUEUE: Duration = Duration::from_hours(12);
/// The ladder has limits of its own, far below this.
const LONGEST_ATTEMPT: Duration = Duration::from_hours(24 * 30);

/// The id of the worker's last report, or why there is none.
pub type Answer = Result<String, String>;

#[workflow]
#[derive(Default)]
pub struct EspalierAttempt;

#[workflow_methods]
impl EspalierAttempt {
    #[run]
    pub async fn run(context: &mut WorkflowContext<Self>, input: (Ticket, String)) -> WorkflowResult<Answer> {
        let (ticket, queue) = input;
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ATTEMPT)
            .task_queue(queue.clone())
            .schedule_to_start_timeout(LONGEST_QUEUE)
            .heartbeat_timeout(LONGEST_SILENCE)
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
            // Each paid run is the conductor's decision.
            .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
            .build();
        Ok(context.execute_activity(Climber::climb, ticket, options).await.unwrap_or_else(|error| {
            Err(match (error.as_timeout().map(|timeout| timeout.timeout_type()), &error) {
                (Some(TimeoutType::ScheduleToStart), _) => format!("no worker took it from the queue `{queue}`"),
                (Some(_), _) => "its worker went silent".to_owned(),
                (None, ActivityExecutionError::Cancelled(_)) => "it was cancelled".to_owned(),
                (None, _) => format!("its worker failed ({error})"),
            })
        }))
    }
}

pub struct Climber {
    pub worker: Worker,
    /// Cancelled when the worker is to stop.
    pub interrupt: Cancel,
    pub tell: Box<dyn Fn(String) + Send + Sync>,
}

#[activities]
impl Climber {
    #[activity]
    pub async fn climb(self: Arc<Self>, context: ActivityContext, ticket: Ticket) -> Result<Answer, ActivityError> {
        let (cancel, climber) = (Cancel::default(), self.clone());
        let reins = cancel.clone();
        let mut climbing = tokio::task::spawn_blocking(move || climber.worker.perform(&ticket, &reins, &climber.tell));
        let keep_in_touch = async {
            let mut last_heard = Instant::now();
            while !context.is_cancelled() && !self.interrupt.is_cancelled() && last_heard.elapsed() < LONGEST_SILENCE {
                tokio::time::sleep(PULSE).await;
                if is_heard(&context).await {
                    last_heard = Instant::now();
                }
            }
            cancel.cancel();
            // The work is still being sealed.
            loop {
                is_heard(&context).await;
                tokio::time::sleep(PULSE).await;
            }
        };
        let performed = tokio::select! {
            performed = &mut climbing => performed?,
            () = keep_in_touch => climbing.await?,
        };
        // Git's own words may hold the remote's URL, which must stay out of the history.
        Ok(performed.map_err(|error| {
            (self.tell)(format!("Espalier {error}."));
            format!("its worker {}", error.to_string().split(':').next().unwrap_or_default())
        }))
    }
}

/// The SDK's heartbeat brings cancellations, but does not say whether the server heard it. So a second one asks.
async fn is_heard(context: &ActivityContext) -> bool {
    _ = context.record_heartbeat(()).await;
    let activity = ActivityIdentifier::from_task_token(context.info().task_token.clone().into());
    let handle = context.client().get_async_activity_handle(activity);
    matches!(tokio::time::timeout(PULSE * 3, handle.heartbeat(None::<()>, RpcOptions::default())).await, Ok(Ok(_)))
}
