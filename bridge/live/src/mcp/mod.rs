//! The MCP server.

mod asking;
mod binding;
mod catalogue;
mod mail;
mod stdio;

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, RequestMetaObject, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use self::catalogue::Use;
use self::stdio::{Handout, Handouts, Stdio};
use crate::agent::{Agent, Member};
use crate::desk::Desk;
use crate::line::Listener;
use crate::{Bus, Settings};

/// How long an exit waits for the last acknowledgement. Without it, that mail is read again.
const FAREWELL: Duration = Duration::from_secs(2);

/// The other end of stdin and stdout is not an MCP client.
#[derive(Debug, thiserror::Error)]
#[error("{0}; this command is for a coding agent to start, and `hivebus init` sets that up")]
pub struct ServeError(String);

struct Server {
    desk: Arc<Desk>,
    handouts: Handouts,
}

/// One tool call.
struct Call<'a> {
    agent: &'a Agent,
    member: Member,
    bus_is_here: bool,
    subagent: bool,
}

/// What a tool says, and the mail that counts as read once that is written.
struct Said(String, Option<Handout>);

/// Why a tool failed, for the model to read.
struct Failure(String);

/// Serves MCP on stdin and stdout until the CLI closes them or ends, or until `stop`.
///
/// A bus that cannot be reached is no error here: each tool call tries again, and says why not.
pub async fn serve(
    settings: Settings,
    bus: impl Bus + 'static,
    stop: impl Future<Output = ()>,
) -> Result<(), ServeError> {
    let desk = Arc::new(Desk::new(settings, Box::new(bus)));
    let place = desk.place();
    let listener = Listener::bind(&place.settings.home, &place.host);
    let attending = async {
        match &listener {
            Ok(listener) => desk.attend(listener).await,
            Err(error) => {
                tracing::warn!("hooks cannot reach this server: {error}; run `hivebus doctor`");
                std::future::pending().await
            }
        }
    };
    desk.open();
    let handouts = Handouts::default();
    let serving = async {
        let server = Server { desk: desk.clone(), handouts: handouts.clone() };
        match server.serve(Stdio::new(handouts.clone())).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|e| ServeError(e.to_string())),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(ServeError(error.to_string())),
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        never = attending => match never {},
        () = place.host.ended() => Ok(()),
        () = stop => Ok(()),
    };
    handouts.abandon();
    _ = tokio::time::timeout(FAREWELL, desk.settle()).await;
    outcome
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let name = hivebus_presets::settings::SERVER_NAME;
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(name, env!("CARGO_PKG_VERSION")))
            .with_instructions(catalogue::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalogue::tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let outcome = tokio::select! {
            biased;
            () = context.ct.cancelled() => Err("the call was cancelled".into()),
            outcome = self.call(request, &context.meta) => outcome,
        };
        let result = match outcome {
            Ok(Said(text, handout)) => {
                handout.into_iter().for_each(|mail| self.handouts.hold(context.id.clone(), mail));
                CallToolResult::success(vec![ContentBlock::text(text)])
            }
            Err(Failure(reason)) => CallToolResult::error(vec![ContentBlock::text(reason)]),
        };
        Ok(result.into())
    }
}

impl Server {
    async fn call(
        &self,
        request: CallToolRequestParams,
        meta: &RequestMetaObject,
    ) -> Result<Said, Failure> {
        let tool = Use::parse(&request.name, request.arguments.unwrap_or_default())?;
        let text = |key| meta.get(key).and_then(Value::as_str);
        // A Codex sub-agent is a thread of its own within its parent's session.
        let session = text("sessionId").or(text("threadId")).unwrap_or_default();
        let subagent = text("threadId").is_some_and(|thread| thread != session)
            || text("claudecode/toolUseId").is_some_and(|id| self.desk.is_subagent_call(id));
        let agent = self.desk.agent_of(session, false);
        let _calling = agent.calling();
        let member = agent.member().await?;
        let call =
            Call { agent: &agent, member, bus_is_here: self.desk.place().bus_is_here, subagent };
        match tool {
            Use::Who {} => call.who().await,
            Use::Ask(ask) => self.while_wanted(call.ask(ask)).await,
            Use::Say { to, text } => call.say(&to, text).await,
            Use::Read { id: Some(id), offset, .. } => call.read_again(&id, offset).await,
            Use::Read { wait_seconds, .. } => {
                self.while_wanted(call.read(catalogue::wait(wait_seconds))).await
            }
            Use::Reply { id, text } => call.reply(&id, text).await,
            Use::Status { id } => call.status(&id).await,
        }
    }

    /// Mail must not be handed to a client that is leaving, and no wait should delay the exit.
    async fn while_wanted(
        &self,
        tool: impl Future<Output = Result<Said, Failure>>,
    ) -> Result<Said, Failure> {
        tokio::select! {
            biased;
            () = self.handouts.closed() => Err("the client has closed stdin".into()),
            outcome = tool => outcome,
        }
    }
}

impl From<String> for Said {
    fn from(text: String) -> Self {
        Self(text, None)
    }
}

impl<E: std::fmt::Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}
