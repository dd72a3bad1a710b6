# A port on a host network that may appear after the agent has started. The agent needs:
#   client {
#     host_network "docker0" { interface = "docker0" }
#   }
# With nomad.reload_command set, netdrift gets the job placed when docker0 appears.

variable "network" {
  type    = string
  default = "docker0"
}

job "host-network" {
  group "web" {
    network {
      port "web" {
        host_network = var.network
      }
    }

    task "web" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo \"A server would listen on $NOMAD_ADDR_web\"; exec sleep infinity"]
      }
    }
  }
}
