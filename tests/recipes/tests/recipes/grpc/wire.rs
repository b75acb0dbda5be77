//! What `protoc` would generate for a service of strings, written by hand.

use std::convert::Infallible;
use std::task::{Context, Poll};

use axum::http::{self, uri::PathAndQuery};
use bytes::{Buf, BufMut};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tonic::body::Body;
use tonic::client::GrpcService;
use tonic::codec::SingleMessageCompressionOverride;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBody, EncodeBuf, Encoder};
use tonic::server::{Grpc, NamedService};
use tonic::{Request, Response, Status, Streaming};
use tower::{Service, service_fn};

pub type Replies = BoxStream<'static, Result<String, Status>>;

#[derive(Clone, Copy)]
struct Text;

impl Codec for Text {
    type Encode = String;
    type Decode = String;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Text {
    type Item = String;
    type Error = Status;

    fn encode(&mut self, text: String, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(text.as_bytes());
        Ok(())
    }
}

impl Decoder for Text {
    type Item = String;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<String>, Status> {
        let bytes = buffer.copy_to_bytes(buffer.remaining());
        Ok(Some(String::from_utf8_lossy(&bytes).into()))
    }
}

/// Serves [`super::method`] as the service `Orders`, or else as `Health`.
#[derive(Clone)]
pub struct Named<const ORDERS: bool>;

pub const ORDERS: Named<true> = Named;
pub const HEALTH: Named<false> = Named;

impl<const ORDERS: bool> NamedService for Named<ORDERS> {
    const NAME: &'static str = if ORDERS { "Orders" } else { "Health" };
}

impl<const ORDERS: bool> Service<http::Request<Body>> for Named<ORDERS> {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let method = service_fn(async |request: Request<String>| {
            super::method(request.into_inner()).await.map(Response::new)
        });
        Box::pin(async move { Ok(Grpc::new(Text).server_streaming(method, request).await) })
    }
}

/// A server's response with these replies.
pub fn streamed(replies: Replies) -> http::Response<Body> {
    let compression = SingleMessageCompressionOverride::default();
    let body = EncodeBody::new_server(Text, replies, None, compression, None);
    http::Response::new(Body::new(body))
}

/// What a generated client needs of its channel.
pub trait Transport: GrpcService<Body, ResponseBody = Body> + Clone {}

impl<T: GrpcService<Body, ResponseBody = Body> + Clone> Transport for T {}

/// Calls a method that has one reply.
pub async fn unary(
    channel: &impl Transport,
    path: &'static str,
    text: &str,
) -> Result<String, Status> {
    send(channel, path, Request::new(text.to_owned())).await
}

/// As [`unary`], for a request with metadata.
pub async fn send(
    channel: &impl Transport,
    path: &'static str,
    request: Request<String>,
) -> Result<String, Status> {
    let mut client = tonic::client::Grpc::new(channel.clone());
    assert!(client.ready().await.is_ok());
    let path = PathAndQuery::from_static(path);
    let reply = client.unary(request, path, Text);
    reply.await.map(Response::into_inner)
}

/// Calls a method that streams its replies.
pub async fn streaming(
    channel: &impl Transport,
    path: &'static str,
    text: &str,
) -> Result<Streaming<String>, Status> {
    let mut client = tonic::client::Grpc::new(channel.clone());
    assert!(client.ready().await.is_ok());
    let path = PathAndQuery::from_static(path);
    let replies = client.server_streaming(Request::new(text.to_owned()), path, Text);
    replies.await.map(Response::into_inner)
}
