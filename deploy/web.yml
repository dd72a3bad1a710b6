# For --web.config.file: mutual TLS. Relative paths start at this file's folder.
tls_server_config:
  cert_file: server.crt
  key_file: server.key
  client_ca_file: ca.crt
  client_auth_type: RequireAndVerifyClientCert

# Passwords, instead or as well. `htpasswd -nBC 10 prometheus` makes a hash; put a
# space after the colon that it prints.
#basic_auth_users:
#  prometheus: $2y$10$...
