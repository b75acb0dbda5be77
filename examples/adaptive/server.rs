//! An HTTP server that, like a database short of memory, gets less done the more it is given.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use bulkhead_examples::serve;
use tokio::time::sleep;

/// The mean time that a request takes while there is a worker for each.
const REPLY: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Load {
    workers: AtomicUsize,
    requests: AtomicUsize,
}

pub struct Server {
    pub url: String,
    load: Arc<Load>,
}

impl Server {
    pub async fn start(workers: usize) -> Self {
        let load = Arc::new(Load::default());
        let shared = load.clone();
        let url = serve(Router::new().fallback(move || shared.clone().answer())).await;
        let server = Self { url, load };
        server.set_workers(workers);
        server
    }

    pub fn set_workers(&self, workers: usize) {
        self.load.workers.store(workers, Relaxed);
    }
}

impl Load {
    /// With four requests for each worker, each takes eight times as long.
    #[expect(clippy::cast_precision_loss, reason = "the counts are small")]
    async fn answer(self: Arc<Self>) {
        let requests = self.requests.fetch_add(1, Relaxed) + 1;
        let crowding = (requests as f64 / self.workers.load(Relaxed) as f64).max(1.0);
        sleep(REPLY.mul_f64(rand::random_range(0.5..1.5) * crowding.powf(1.5))).await;
        self.requests.fetch_sub(1, Relaxed);
    }
}
