//! Opening the port.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, ToSocketAddrs},
};

use anyhow::anyhow;
use rustix::net::sockopt::set_ipv6_v6only;
use tokio::net::{TcpListener, TcpSocket};

use crate::config::ListenAddress;

pub async fn listen(address: &ListenAddress) -> anyhow::Result<TcpListener> {
    let listener = match &address.host {
        Some(host) => match (host.as_str(), address.port).to_socket_addrs() {
            // tokio would resolve a name on a new thread, which would keep the capabilities that we later give up.
            Ok(addresses) => TcpListener::bind(addresses.as_slice()).await,
            Err(error) => Err(error),
        },
        None => everywhere(address.port).await,
    };
    listener.map_err(|error| anyhow!("cannot listen on {address}: {error}; choose another --web.listen-address"))
}

/// Both IP families, or IPv4 alone on a kernel without IPv6.
async fn everywhere(port: u16) -> io::Result<TcpListener> {
    let Ok(socket) = TcpSocket::new_v6() else { return TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await };
    set_ipv6_v6only(&socket, false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(1024)
}
