"""The on-premises agent: it reads sources behind a firewall for a server, and only ever calls outwards."""
