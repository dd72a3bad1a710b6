# Shared by the tests' servers and clients. By default Nomad contacts cloud metadata addresses,
# Consul, Vault, Docker and an update server; this switches all of that off.
bind_addr            = "127.0.0.1"
disable_update_check = true
log_level            = "DEBUG"

# Loopback is refused unless it is spelled out.
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

server {
  bootstrap_expect = 1
  num_schedulers   = 1
}

client {
  # The switch's address, on a LAN with no uplink.
  servers           = ["10.0.0.1:4647"]
  cpu_total_compute = 4000

  options = {
    # The allowlist also keeps out any cloud fingerprinter that a later release adds.
    "fingerprint.allowlist" = "arch,bridge,cgroup,cni,cpu,host,memory,network,nomad,plugins_cni,signal,storage"
    "fingerprint.denylist"  = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"      = "raw_exec"
  }
}

consul {
  # Service sync runs whatever the switches say, so it gets nowhere to go.
  address          = "unix:///nonexistent/consul.sock"
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
