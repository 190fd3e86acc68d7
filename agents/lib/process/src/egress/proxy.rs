//! The allow-list proxy: tunnels, plain HTTP, and ports of this machine's loopback.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::TcpStream;

use super::Target;
use super::http::{Fault, Response, dial, pass_on, plain, target_of};
use super::serve::Shared;

pub(super) async fn answer(
    shared: &Arc<Shared>,
    request: Request<Incoming>,
) -> Result<Response, Fault> {
    let (site, tunnel) = (request.uri().clone(), request.method() == Method::CONNECT);
    let target = target_of(&site).filter(|_| tunnel || site.scheme_str() == Some("http"));
    let advice = "this is a proxy; send it CONNECT HOST:PORT, or a whole http:// address";
    let mut server =
        connect(shared, &target.ok_or(Fault::Request(StatusCode::BAD_REQUEST, advice))?).await?;
    if !tunnel {
        return pass_on(shared, request, &site, server).await;
    }
    shared.spawn(async move {
        let mut client = TokioIo::new(hyper::upgrade::on(request).await?);
        Ok::<_, Fault>(copy_bidirectional(&mut client, &mut server).await?)
    });
    Ok(plain(StatusCode::OK, String::new()))
}

/// Joins `client` to `target`, whatever they speak.
pub(super) async fn splice(
    shared: &Shared,
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    target: &Target,
) -> Result<(), Fault> {
    copy_bidirectional(&mut client, &mut connect(shared, target).await?).await?;
    Ok(())
}

async fn connect(shared: &Shared, target: &Target) -> Result<TcpStream, Fault> {
    shared.rules.admit(target).map_err(Fault::Refused)?;
    dial(target, |address| shared.rules.admit_at(target, address)).await
}
