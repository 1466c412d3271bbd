//! Reading a request body within limits of size and time.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;

use crate::refusal::{Code, Refusal};

const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn read<B>(body: B, limit: usize) -> Result<Bytes, Refusal>
where
    B: Body<Error: std::error::Error + Send + Sync + 'static>,
{
    match tokio::time::timeout(READ_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err(Code::TOO_LARGE.refuse(format_args!("the body is larger than {limit} bytes")))
        }
        Ok(Err(error)) => Err(Code::BAD_REQUEST.refuse(format_args!("unreadable body: {error}"))),
        Err(_) => Err(Code::REQUEST_TIMEOUT.refuse("the body did not arrive in time")),
    }
}
