//! Callbacks to a router behind TLS.

use std::fs;

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};
use tokio_native_tls::{TlsAcceptor, native_tls};
use watcher_testkit::Certificates;

use crate::harness::*;

/// Takes TLS connections to `router`. Returns its own origin.
async fn front(router: &Router, certificates: &Certificates) -> String {
    let read = |name| fs::read(certificates.path(name)).unwrap();
    let identity = native_tls::Identity::from_pkcs8(&read("server.crt"), &read("server.key"));
    let tls = TlsAcceptor::from(native_tls::TlsAcceptor::new(identity.unwrap()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("https://{}", listener.local_addr().unwrap());
    let behind = router.origin().replace("http://", "");
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            if let Ok(mut outer) = tls.accept(socket).await {
                let mut inner = TcpStream::connect(&behind).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut outer, &mut inner).await });
            }
        }
    });
    origin
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn events_flow_over_a_kept_connection_once_the_certificate_is_trusted() {
    let (mut stack, certificates) = (Stack::start("").await, Certificates::new().unwrap());
    let origin = front(&stack.router, &certificates).await;
    let mut subscriber = stack.router.subscriber();
    subscriber.url = subscriber.url.replace(&stack.router.origin(), &origin);
    let subscriber = stack.db.register(subscriber, &[]).await;
    stack.db.publish(1..=20).await;
    stack.watcher.await_log("certificate").await;
    assert!(subscriber.calls().is_empty());

    stack.watcher.stop().await;
    let trust = ("SSL_CERT_FILE", certificates.path("ca.crt"));
    stack.deployment.variables.push(trust);
    stack.watcher = stack.deployment.start().await;
    subscriber.expect(&numbers(1..=20)).await;
    assert!(stack.router.connections_opened() < 10);
}
