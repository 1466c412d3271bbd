//! `POST /graphql`: queries and mutations are executed, subscriptions are registered.

use async_graphql::{
    ObjectType, Request, Schema, ServerError, SubscriptionType, Variables, parser::parse_query,
};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State, rejection::JsonRejection},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::StreamExt;

use super::{
    Verdict, Watched,
    operation::{MAX_NESTING, expose_subscription, is_too_deep},
};
use crate::{GraphQlRequest, MAX_REQUEST_BYTES, Refusal, Registrar};

/// Serves `schema` at `POST /graphql`. Merge the result into the service's own router.
pub fn routes<Q, M, S>(schema: Schema<Q, M, Watched<S>>, registrar: Registrar) -> Router
where
    Q: ObjectType + 'static,
    M: ObjectType + 'static,
    S: SubscriptionType + 'static,
{
    Router::new()
        .route("/graphql", post(serve::<Q, M, Watched<S>>))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state((schema, registrar))
}

async fn serve<Q, M, S>(
    State((schema, registrar)): State<(Schema<Q, M, S>, Registrar)>,
    headers: HeaderMap,
    body: Result<Json<GraphQlRequest>, JsonRejection>,
) -> Result<Response, Refusal>
where
    Q: ObjectType + 'static,
    M: ObjectType + 'static,
    S: SubscriptionType + 'static,
{
    let Json(body) = body?;
    if is_too_deep(&body.query) {
        let message = format!("the operation nests deeper than {MAX_NESTING} levels");
        return Err(invalid(message));
    }
    let mut document = parse_query(&body.query).map_err(|error| invalid(error.to_string()))?;
    let root_fields = expose_subscription(&mut document, body.operation_name.as_deref());

    let mut request = Request::new(&body.query)
        .variables(Variables::from_json(body.variables.clone().into()))
        .data(headers.clone())
        .data(registrar.clone());
    request.operation_name.clone_from(&body.operation_name);
    request.set_parsed_query(document);

    match root_fields {
        None if body.is_callback() => Err(invalid("the request names no subscription to run")),
        None => {
            let mut response = schema.execute(request).await;
            response.errors.iter_mut().for_each(add_refusal_code);
            Ok(Json(response).into_response())
        }
        Some(1) => {
            // Before any resolver runs for a request that cannot be served.
            body.callback()?;
            let verdict = Verdict::default();
            let mut responses = schema.execute_stream(request.data(verdict.clone()));
            let grant = match responses.next().await {
                None => verdict.0.lock().take(),
                Some(response) => match response.errors.first() {
                    Some(error) => return Err(refusal(error)),
                    None => None,
                },
            };
            let grant = grant.ok_or_else(|| invalid("Watcher does not deliver this field"))?;
            let grant = grant.request_id_from(&headers);
            Ok(registrar.register(&body, grant).await?.into_response())
        }
        Some(_) => Err(invalid("a subscription must select exactly one root field")),
    }
}

/// A resolver or guard chooses the status and code by failing with a [`Refusal`].
fn refusal(error: &ServerError) -> Refusal {
    match error.source::<Refusal>() {
        Some(refusal) => refusal.clone(),
        None if error.path.is_empty() => invalid(&error.message),
        None => Refusal::new(
            StatusCode::BAD_REQUEST,
            "SUBSCRIPTION_REFUSED",
            &error.message,
        ),
    }
}

/// Lets a query share its authorization code with a subscription.
fn add_refusal_code(error: &mut ServerError) {
    if let Some(code) = error.source::<Refusal>().map(|it| it.code().to_owned()) {
        error.extensions.get_or_insert_default().set("code", code);
    }
}

fn invalid(message: impl Into<String>) -> Refusal {
    let code = "GRAPHQL_VALIDATION_FAILED";
    Refusal::new(StatusCode::BAD_REQUEST, code, message)
}
