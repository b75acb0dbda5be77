//! A dependency on loopback whose health can be changed.

use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mood {
    /// Each request that arrives now is answered after this long.
    Takes(Duration),
    /// Requests are answered when the mood changes.
    Hangs,
    /// Requests get a 500.
    Fails,
}

impl Mood {
    pub const HEALTHY: Self = Self::Takes(Duration::from_millis(2));
}

#[derive(Clone, Debug)]
pub struct Upstream {
    pub url: String,
    mood: watch::Sender<Mood>,
    hanging: watch::Sender<usize>,
}

impl Upstream {
    pub async fn start(mood: Mood) -> Self {
        let mut upstream = Self {
            url: String::new(),
            mood: watch::Sender::new(mood),
            hanging: watch::Sender::new(0),
        };
        let server = upstream.clone();
        let app = Router::new().fallback(move || server.clone().answer());
        upstream.url = crate::serve(app).await;
        upstream
    }

    pub fn turn(&self, mood: Mood) {
        self.hanging.send_replace(0);
        self.mood.send_replace(mood);
    }

    /// Waits until this many requests have arrived since it began to hang.
    pub async fn until_hanging(&self, requests: usize) {
        let mut hanging = self.hanging.subscribe();
        hanging.wait_for(|&now| now >= requests).await.unwrap();
    }

    async fn answer(self) -> StatusCode {
        let mut moods = self.mood.subscribe();
        let mood = *moods.borrow_and_update();
        match mood {
            Mood::Takes(latency) => tokio::time::sleep(latency).await,
            Mood::Fails => return StatusCode::INTERNAL_SERVER_ERROR,
            Mood::Hangs => {
                self.hanging.send_modify(|requests| *requests += 1);
                moods.changed().await.unwrap();
            }
        }
        StatusCode::OK
    }
}
