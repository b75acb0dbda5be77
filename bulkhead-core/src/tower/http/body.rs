//! A body that keeps its request's permit.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::outcome;
use crate::call::permit::Permit;
use crate::values::excess::Excess;

/// A server takes a frame whole, however large, and asks for another only when its buffer has room.
/// Pieces make it ask at the client's pace. They are large enough to cost few system calls.
const PIECE: usize = 64 << 10;

/// The permit is here and not in the bytes, which outer middleware may keep for as long as it likes.
pub(crate) struct HeldBody<B> {
    /// What is left of a frame that was larger than a piece.
    rest: Bytes,
    /// `None` once the body has ended. The body drops before its permit.
    open: Option<(B, Permit)>,
    /// `None` if the user's closure has classified the call, so that the trailers do not.
    excess: Option<Excess>,
}

impl<B> HeldBody<B> {
    pub(super) fn new(body: B, permit: Permit, excess: Option<Excess>) -> Self {
        Self {
            rest: Bytes::new(),
            open: Some((body, permit)),
            excess,
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for HeldBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.get_mut();
        let Some((body, permit)) = &mut this.open else {
            return Poll::Ready(None);
        };
        if this.rest.is_empty() {
            let poll = || Pin::new(body).poll_frame(cx);
            let unused = &mut Excess::default();
            let frame = ready!(this.excess.as_mut().unwrap_or(unused).watch(poll));
            match frame.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => this.rest = data,
                // Trailers are the last frame, and their reader need not poll again.
                Some(Ok(Err(trailers))) => {
                    let fields = trailers.trailers_ref().zip(this.excess);
                    let said =
                        fields.and_then(|(fields, excess)| outcome::of_trailers(fields, excess));
                    if let Some(outcome) = said {
                        permit.report(outcome);
                    }
                    this.open = None;
                    return Poll::Ready(Some(Ok(trailers)));
                }
                Some(Err(error)) => {
                    this.open = None;
                    return Poll::Ready(Some(Err(error)));
                }
                None => {
                    this.open = None;
                    return Poll::Ready(None);
                }
            }
        }
        let piece = this.rest.split_to(this.rest.len().min(PIECE));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && (self.open.as_ref()).is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let Some((body, _)) = &self.open else {
            return SizeHint::with_exact(0);
        };
        let (unread, rest) = (body.size_hint(), self.rest.len() as u64);
        let mut hint = SizeHint::new();
        hint.set_lower(unread.lower().saturating_add(rest));
        if let Some(upper) = unread.upper().and_then(|upper| upper.checked_add(rest)) {
            hint.set_upper(upper);
        }
        hint
    }
}
