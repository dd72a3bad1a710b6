# Runs netdrift on every client: nomad job run netdrift.nomad.hcl
#
# It needs the raw_exec driver, and the binary on each node. Prefer the systemd unit where you
# can: a job cannot run before Nomad does, nor hold Nomad back.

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

    service {
      name     = "netdrift"
      provider = "nomad"
      port     = "metrics"

      check {
        type     = "http"
        path     = "/-/healthy"
        interval = "1m"
        timeout  = "5s"
      }
    }

    restart {
      mode = "delay"
    }

    task "netdrift" {
      # Root until the eBPF programs are attached; netdrift then drops every capability.
      driver      = "raw_exec"
      kill_signal = "SIGTERM"

      config {
        command = var.binary
        args = [
          "run",
          "--config=${NOMAD_TASK_DIR}/config.toml",
          "--state-dir=${var.state_dir}",
          # Not Nomad's address for the port, which is the thing that goes stale.
          "--web.listen-address=:${NOMAD_PORT_metrics}",
        ]
      }

      template {
        data        = var.config
        destination = "local/config.toml"
      }

      resources {
        cpu = 20
        # Reading the kernel's type information at start takes far more than running does.
        memory = 128
      }
    }
  }
}
