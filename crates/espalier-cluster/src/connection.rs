//! Reaches the server. Namespace, TLS and API key come from Temporal's own variables and profiles.

use std::time::Duration;

use espalier_engine::{Error, Result};
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions};
use temporalio_common::envconfig::load_client_config_profile;

#[derive(Clone, Debug)]
pub struct Settings {
    /// `HOST:PORT`.
    pub address: String,
    /// Over the profile's.
    pub namespace: Option<String>,
    pub task_queue: String,
}

impl Settings {
    /// The queue from which workers of `kind` take attempts.
    pub(crate) fn queue_for(&self, kind: Option<&str>) -> String {
        kind.map_or_else(|| self.task_queue.clone(), |kind| format!("{}-{kind}", self.task_queue))
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        let mut profile =
            load_client_config_profile(Default::default(), None).map_err(|error| self.unusable(&error))?;
        profile.address = Some(self.address.clone());
        let namespace = self.namespace.clone().or(profile.namespace.clone()).unwrap_or_else(|| "default".to_owned());
        let mut options = ConnectionOptions::try_from(profile).map_err(|error| self.unusable(&error))?;
        options.connect_timeout = Some(Duration::from_secs(10));
        let connection = Connection::connect(options).await.map_err(|error| self.unusable(&error))?;
        Client::new(connection, ClientOptions::new(namespace).build()).map_err(|error| self.unusable(&error))
    }

    pub(crate) fn unusable(&self, error: &dyn std::error::Error) -> Error {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Error::usage(
            format!("cannot use the Temporal server at {}: {root}", self.address),
            "check its address and the TEMPORAL_* variables; `temporal server start-dev` starts one",
        )
    }
}

pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    let built = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    built.map_err(|error| Error::System(format!("cannot start a thread: {error}")))
}
