use axum::routing::get;
use bulkhead_examples::{client, serve};
use futures::SinkExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite};

use crate::prelude::*;

recipe!("isolation", "guard");

/// Far more than the server's and the kernel's buffers take.
const FILE: usize = 64 << 20;

async fn connect(url: &str) -> TcpStream {
    let address = url.trim_start_matches("http://");
    TcpStream::connect(address).await.unwrap()
}

/// Asks for the file, and reads only the status.
async fn start_download(url: &str, tenant: &str) -> TcpStream {
    let mut socket = connect(url).await;
    let request =
        format!("GET / HTTP/1.1\r\nhost: a\r\nx-tenant: {tenant}\r\nconnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    socket
}

#[tokio::test]
async fn slow_readers_of_a_large_file_keep_their_permits_and_only_their_tenant_is_refused() {
    let sandbox = Sandbox::new();
    let files = Router::new().route("/", get(async || vec![0_u8; FILE]));
    let url = serve(guard(files).unwrap()).await;
    let downloads = sandbox.pool("downloads");
    let mut finisher = start_download(&url, "slow").await;
    let leaver = start_download(&url, "slow").await;

    let refused = client().get(&url).header("x-tenant", "slow").send();
    let refused = refused.await.unwrap();
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "5");
    let _other = start_download(&url, "other").await;
    assert_eq!(downloads.stats().in_use, 3);

    drop(leaver);
    downloads.until(|stats| stats.in_use == 2).await;
    let read = tokio::io::copy(&mut finisher, &mut tokio::io::sink()).await;
    assert!(read.unwrap() > FILE as u64);
    assert_eq!(downloads.stats().in_use, 1);
}

async fn open(url: &str) -> Result<WebSocketStream<TcpStream>, u16> {
    match client_async(url.replace("http", "ws"), connect(url).await).await {
        Ok((socket, _)) => Ok(socket),
        Err(tungstenite::Error::Http(response)) => Err(response.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test]
async fn a_websocket_keeps_its_permit_until_it_closes_or_falls_silent() {
    let sandbox = Sandbox::new();
    let sockets = sandbox.pool("sockets");
    pool("sockets").set_max(1);
    let url = serve(Router::new().route("/", get(listen))).await;

    let mut socket = open(&url).await.unwrap();
    socket.send("hello".into()).await.unwrap();
    assert_eq!(open(&url).await.err(), Some(503));
    drop(socket);
    sockets.until(|stats| stats.in_use == 0).await;

    let _silent = open(&url).await.unwrap();
    assert_eq!(sockets.stats().in_use, 1);
    tokio::time::pause();
    sockets.until(|stats| stats.in_use == 0).await;
}
