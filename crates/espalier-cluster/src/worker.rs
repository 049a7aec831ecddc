//! The worker's end.

use espalier_engine::{Cancel, Result, Worker};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};

use crate::attempt::{Climber, PULSE};
use crate::connection::{Settings, runtime};

/// Takes up to `jobs` attempts at once, until `interrupt` is cancelled and their work is sealed.
/// `tell` hears a line of news now and then.
pub fn serve(
    settings: &Settings,
    worker: Worker,
    kind: Option<&str>,
    jobs: usize,
    interrupt: Cancel,
    tell: impl Fn(String) + Send + Sync + 'static,
) -> Result<()> {
    runtime()?.block_on(async {
        let (client, queue) = (settings.connect().await?, settings.queue_for(kind));
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(|error| settings.unusable(&error))?;
        let slots = || FixedSizeSlotSupplier::new(jobs);
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(slots())
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
            .local_activity_task_slot_supplier(slots())
            .nexus_task_slot_supplier(slots())
            .build();
        tell(format!("Taking attempts from the queue `{queue}`, up to {jobs} at once."));
        let options = WorkerOptions::new(queue)
            .register_activities(Climber { worker, interrupt: interrupt.clone(), tell: Box::new(tell) })
            .tuner(tuner)
            .max_heartbeat_throttle_interval(PULSE)
            .build();
        let mut worker =
            temporalio_sdk::Worker::new(&runtime, client, options).map_err(|error| settings.unusable(&error))?;
        let shut_down = worker.shutdown_handle();
        let heed_an_interruption = async {
            while !interrupt.is_cancelled() {
                tokio::time::sleep(PULSE / 5).await;
            }
            shut_down();
            std::future::pending().await
        };
        tokio::select! {
            ended = worker.run() => ended.map_err(|error| settings.unusable(&error)),
            never = heed_an_interruption => never,
        }
    })
}
