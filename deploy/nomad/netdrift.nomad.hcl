# Runs netdrift on every client: nomad job run netdrift.nomad.hcl
#
# It needs Nomad 1.6.2 or later, the raw_exec driver, and the binary and `ip` on each node. Prefer
# the systemd unit where you can: a job cannot run before Nomad does, nor hold Nomad back.

variable "binary" {
  type    = string
  default = "/usr/local/bin/netdrift"
}

variable "state_dir" {
  description = "Outside the allocation, so that the baseline outlives it"
  type        = string
  default     = "/var/lib/netdrift"
}

variable "config" {
  description = "The text of config.toml"
  type        = string
  default     = "# Defaults"
}

variable "allow" {
  description = "The networks that may scrape, beside private ones"
  type        = list(string)
  default     = []
}

variable "memory" {
  description = "In MiB. docs/reference/limits.md#memory says what a node with over 20,000 routes or addresses needs"
  type        = number
  default     = 128
}

variable "interfaces" {
  description = "Where to find the service's next address once its first is gone, in go-sockaddr's words"
  type        = string
  default     = "GetDefaultInterfaces"
}

job "netdrift" {
  type      = "system"
  node_pool = "all"

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  group "netdrift" {
    network {
      port "metrics" {
        static = 10947
      }
    }

    restart {
      mode = "delay"
    }

    task "netdrift" {
      # Root until the eBPF programs are attached; netdrift then drops every capability. Only a
      # confined child keeps CAP_NET_ADMIN, to read the firewall.
      driver      = "raw_exec"
      kill_signal = "SIGTERM"

      config {
        command = var.binary
        args = concat([
          "run",
          "--supervised",
          "--config=${NOMAD_TASK_DIR}/config.toml",
          "--state-dir=${var.state_dir}",
          # Not Nomad's address for the port, which is the thing that goes stale.
          "--web.listen-address=:${NOMAD_PORT_metrics}",
        ], formatlist("--web.allow=%s", var.allow))
      }

      template {
        data        = var.config
        destination = "local/config.toml"
      }

      resources {
        cpu    = 20
        memory = var.memory
      }
    }

    # A port keeps its address for good, and so would a service that had no other. This task ends
    # when the service's address has left the node, and registers a new one as it starts again.
    task "service" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while [ -n \"$(ip -oneline address show to $ADDRESS)\" ]; do sleep 5; done"]
      }

      service {
        name     = "netdrift"
        provider = "nomad"
        port     = "metrics"
        address  = "${ADDRESS}"
      }

      template {
        env         = true
        destination = "local/address.env"
        data        = <<-EOT
          {{ $first := env "NOMAD_IP_metrics" -}}
          {{ $here := sockaddr "GetAllInterfaces | join `address` ` `" | split " " -}}
          {{ $family := "IPv4" }}{{ if regexMatch ":" $first }}{{ $family = "IPv6" }}{{ end -}}
          {{ $next := printf `%s | include "type" %q | exclude "flags" "link-local unicast" | attr "address"` `${var.interfaces}` $family -}}
          ADDRESS={{ if in $here $first }}{{ $first }}{{ else }}{{ or (sockaddr $next) $first }}{{ end }}
        EOT
      }

      restart {
        render_templates = true
        mode             = "delay"
        attempts         = 1
        interval         = "5s"
        delay            = "2s"
      }

      logs {
        disabled = true
      }

      resources {
        cpu    = 5
        memory = 16
      }
    }
  }
}
