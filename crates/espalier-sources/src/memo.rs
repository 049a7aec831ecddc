//! Remembers answers for a while.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Memo<K, V> {
    lifetime: Duration,
    kept: Mutex<HashMap<K, (Instant, V)>>,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, kept: Mutex::default() }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let kept = lock(&self.kept);
        kept.get(key).filter(|(since, _)| since.elapsed() < self.lifetime).map(|(_, value)| value.clone())
    }

    pub fn put(&self, key: K, value: V) {
        let mut kept = lock(&self.kept);
        if kept.len() == kept.capacity() {
            kept.retain(|_, (since, _)| since.elapsed() < self.lifetime);
        }
        kept.insert(key, (Instant::now(), value));
    }

    pub fn get_or<E>(&self, key: K, find: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        let value = find()?;
        self.put(key, value.clone());
        Ok(value)
    }
}
