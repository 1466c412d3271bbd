//! Who is asking, and whose notifications they may have.

use async_graphql::{Context, Result};
use axum::http::StatusCode;
use watcher_subgraph::{Grant, Refusal};

use crate::token::{Token, Verifier};

pub enum Caller {
    /// No key is configured.
    Anyone,
    User(Token),
}

impl Caller {
    pub fn of(ctx: &Context<'_>) -> Result<Self> {
        let Some(verifier) = ctx.data::<Option<Verifier>>()? else {
            return Ok(Self::Anyone);
        };
        let refuse = |cause| Refusal::new(StatusCode::UNAUTHORIZED, "UNAUTHENTICATED", cause);
        Ok(Self::User(verifier.verify(ctx.data()?).map_err(refuse)?))
    }

    pub fn acts_for(&self, user_id: &str) -> bool {
        match self {
            Self::Anyone => true,
            Self::User(token) => token.user_id == user_id,
        }
    }

    pub fn require(&self, user_id: &str) -> Result<(), Refusal> {
        let message = "`userId` is not the token's subject";
        let refusal = || Refusal::new(StatusCode::FORBIDDEN, "FORBIDDEN", message);
        self.acts_for(user_id).then_some(()).ok_or_else(refusal)
    }

    /// The watcher holds a subscription to these terms, whatever its arguments and its cursor.
    pub fn grant(self) -> Grant {
        match self {
            Self::Anyone => Grant::default(),
            Self::User(token) => Grant::default()
                .force_match("userId", token.user_id)
                .expires_at(token.expiry),
        }
    }
}
