//! One connection to the server that has a cap's keys.

use std::sync::{Arc, LazyLock};

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, InfoDict, ProtocolVersion, PushInfo, PushKind, RedisConnectionInfo,
    RedisError, RedisResult, Script, Value, cmd,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::link::Server;
use crate::link::address::{Login, Node};
use crate::link::keys::Keys;
use crate::protocol::message::{Hint, Reply, Request, SCRIPT};

static LEDGER: LazyLock<Script> = LazyLock::new(|| Script::new(SCRIPT));

/// Hints beyond these are dropped, which costs only time.
const HINT_BACKLOG: usize = 64;

/// A socket, and the task that serves it until this is dropped.
struct Socket {
    commands: MultiplexedConnection,
    /// Ends when the socket closes.
    hints: mpsc::Receiver<Hint>,
    _task: JoinSet<()>,
}

impl Socket {
    async fn open(server: &Server, node: &Node, login: &Login, database: u32) -> RedisResult<Self> {
        let tcp = TcpStream::connect((&*node.host, node.port)).await?;
        tcp.set_nodelay(true)?;
        if server.address.tls {
            Self::greet(server.tls.secure(&node.host, tcp).await?, login, database).await
        } else {
            Self::greet(tcp, login, database).await
        }
    }

    async fn greet(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        login: &Login,
        database: u32,
    ) -> RedisResult<Self> {
        // RESP3 lets hints and replies share the socket.
        let mut settings = RedisConnectionInfo::default()
            .set_protocol(ProtocolVersion::RESP3)
            .set_db(database.into())
            .set_skip_set_lib_name();
        if let Some(user) = &login.user {
            settings = settings.set_username(user).set_password("");
        }
        if let Some(password) = &login.password {
            settings = settings.set_password(password);
        }
        let (sender, hints) = mpsc::channel(HINT_BACKLOG);
        let on_push = move |push: PushInfo| {
            if let (PushKind::Message, [_, Value::BulkString(text)]) = (push.kind, &*push.data) {
                _ = Hint::parse(text).map(|hint| sender.try_send(hint));
            }
            Ok::<(), ()>(())
        };
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_push_sender(on_push);
        let (commands, serve) =
            MultiplexedConnection::new_with_config(&settings, stream, config).await?;
        let mut task = JoinSet::new();
        task.spawn(serve);
        Ok(Self {
            commands,
            hints,
            _task: task,
        })
    }
}

pub(crate) struct Connection {
    socket: Socket,
    keys: Arc<Keys>,
    pub(crate) node: Node,
    /// Differs after a restart or a failover, either of which may have lost writes.
    run_id: String,
    /// The other nodes of a cluster, to ask when this one is gone.
    pub(crate) peers: Vec<Node>,
}

/// Where something went wrong, and what.
pub(crate) type Failure = (Node, RedisError);

impl Connection {
    /// Finds the keys' primary, starting from a sentinel, a node of a cluster or the server itself.
    pub(crate) async fn find(
        server: &Server,
        keys: Arc<Keys>,
        mut node: Node,
    ) -> Result<Self, Failure> {
        if let Some(sentinel) = &server.address.sentinel {
            let primary = ask_sentinel(server, &node, &sentinel.login, &sentinel.service).await;
            node = primary.map_err(|error| (node, error))?;
        }
        let mut opened = Self::open(server, &keys, &node).await;
        if let Some((host, port)) = opened.as_ref().err().and_then(moved_to) {
            node = announced(host, port, &node);
            opened = Self::open(server, &keys, &node).await;
        }
        opened.map_err(|error| (node, error))
    }

    async fn open(server: &Server, keys: &Arc<Keys>, node: &Node) -> RedisResult<Self> {
        let address = &server.address;
        let mut socket = Socket::open(server, node, &address.login, address.database).await?;
        let commands = &mut socket.commands;
        // In a cluster, a node without the key answers with the one that has it.
        (cmd("HMGET")
            .arg(&keys.ledger)
            .arg("ledger")
            .exec_async(commands))
        .await?;
        let info: InfoDict = cmd("INFO").query_async(commands).await?;
        let run_id = (info.get::<String>("run_id"))
            .filter(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or_else(|| failure("INFO gives no `run_id`, so a failover would go unnoticed"))?;
        let mut peers = Vec::new();
        if info.get("cluster_enabled") == Some(1) {
            peers = cluster_nodes(commands, node).await?;
        }
        commands.subscribe(&keys.ledger).await?;
        commands.subscribe(keys.own_channel()).await?;
        Ok(Self {
            socket,
            keys: keys.clone(),
            node: node.clone(),
            run_id,
            peers,
        })
    }

    /// Runs the script, and loads it first if the server has forgotten it.
    pub(crate) fn ask(
        &self,
        request: &Request,
    ) -> impl Future<Output = RedisResult<Reply>> + use<> {
        let mut call = LEDGER.prepare_invoke();
        call.key(&self.keys.ledger).key(&self.keys.line);
        call.arg(&self.keys.replica)
            .arg(&self.run_id)
            .arg(&request.arguments()[..]);
        let mut commands = self.socket.commands.clone();
        async move {
            call.invoke_async::<[u64; 12]>(&mut commands)
                .await
                .map(Reply::from)
        }
    }

    /// The next hint, or none once the connection has closed.
    pub(crate) async fn hint(&mut self) -> Option<Hint> {
        self.socket.hints.recv().await
    }
}

pub(crate) fn failure(cause: &str) -> RedisError {
    std::io::Error::other(cause).into()
}

fn moved_to(error: &RedisError) -> Option<(&str, u16)> {
    let (address, _slot) = error.redirect_node()?;
    let (host, port) = address.rsplit_once(':')?;
    Some((host, port.parse().ok()?))
}

/// A node that leaves out another's host means its own.
fn announced(host: &str, port: u16, by: &Node) -> Node {
    let host = if host.is_empty() { &by.host } else { host }.to_owned();
    Node { host, port }
}

async fn ask_sentinel(
    server: &Server,
    node: &Node,
    login: &Login,
    service: &str,
) -> RedisResult<Node> {
    let mut socket = Socket::open(server, node, login, 0).await?;
    let mut ask = cmd("SENTINEL");
    ask.arg("GET-MASTER-ADDR-BY-NAME").arg(service);
    let primary: Option<(String, u16)> = ask.query_async(&mut socket.commands).await?;
    let (host, port) =
        primary.ok_or_else(|| failure("this sentinel knows no primary by the URL's name"))?;
    Ok(Node { host, port })
}

async fn cluster_nodes(
    commands: &mut MultiplexedConnection,
    asked: &Node,
) -> RedisResult<Vec<Node>> {
    let ranges: Vec<Vec<Value>> = cmd("CLUSTER").arg("SLOTS").query_async(commands).await?;
    let mut nodes = Vec::new();
    // A range is its first and last slot, and then its nodes.
    for entry in ranges.iter().flat_map(|range| range.iter().skip(2)) {
        if let Some([host, port, ..]) = entry.as_sequence() {
            let host: Option<String> = redis::from_redis_value_ref(host)?;
            let node = announced(
                &host.unwrap_or_default(),
                redis::from_redis_value_ref(port)?,
                asked,
            );
            if !nodes.contains(&node) {
                nodes.push(node);
            }
        }
    }
    Ok(nodes)
}
