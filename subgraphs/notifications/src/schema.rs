//! The root fields.

use async_graphql::{Context, ID, Object, Result, Subscription};
use example_service::Store;
use watcher_subgraph::{
    Grant, Registrar,
    graphql::{
        Events, accept,
        directives::{after_argument, cursor, match_argument, watch},
    },
};

use crate::model::{Notification, NotificationType, Order, TOPIC, user_list};

pub struct Query;

#[Object]
impl Query {
    /// Newest first, at most 500.
    async fn notifications(
        &self,
        ctx: &Context<'_>,
        user_id: ID,
        #[graphql(default = 50, validator(minimum = 1, maximum = 500))] limit: usize,
    ) -> Result<Vec<Notification>> {
        let store = ctx.data::<Store>()?;
        Ok(store.page(&user_list(&user_id), None, limit).await?.items)
    }

    /// Take this before a query and subscribe `after` it, and no event falls in between.
    #[graphql(directive = cursor::apply())]
    async fn notifications_cursor(&self, ctx: &Context<'_>) -> Result<String> {
        Ok(ctx.data::<Registrar>()?.head().await?)
    }

    #[graphql(entity)]
    async fn notification_entity(&self, ctx: &Context<'_>, id: ID) -> Result<Option<Notification>> {
        Ok(ctx.data::<Store>()?.get(&id).await?)
    }

    #[graphql(entity)]
    async fn order_entity(&self, id: ID) -> Order {
        Order { id }
    }
}

pub struct Mutation;

#[Object]
impl Mutation {
    async fn mark_notification_read(&self, ctx: &Context<'_>, id: ID) -> Result<Notification> {
        let mark = |notification: &mut Notification| {
            notification.read = true;
            Ok(None)
        };
        let notification = ctx.data::<Store>()?.update(&id, mark).await?;
        notification.ok_or_else(|| "there is no such notification".into())
    }

    async fn send_notification(
        &self,
        ctx: &Context<'_>,
        #[graphql(validator(min_length = 1, max_length = 200))] user_id: ID,
        r#type: NotificationType,
        #[graphql(validator(min_length = 1, chars_max_length = 10_000))] message: String,
    ) -> Result<Notification> {
        let notification = Notification::new(user_id, r#type, message);
        notification.send(ctx.data()?).await?;
        Ok(notification)
    }
}

pub struct Subscription;

// The watcher reads the arguments. A real service would force `userId` from the caller's token.
#[allow(unused_variables)]
#[Subscription]
impl Subscription {
    #[graphql(
        directive = watch::apply([TOPIC]),
        directive = match_argument::apply("userId", "userId"),
        directive = after_argument::apply("after")
    )]
    async fn notification_received(
        &self,
        ctx: &Context<'_>,
        user_id: ID,
        after: Option<String>,
    ) -> Result<Events<Notification>> {
        accept(ctx, Grant::default())
    }
}
