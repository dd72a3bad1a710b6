# Built from the tarball:
#   cargo xtask package
#   docker build -f deploy/kubernetes/Dockerfile -t netdrift:0.2.0 target/package/tree
FROM debian:bookworm-slim
COPY bin/netdrift /usr/local/bin/netdrift
COPY share/doc/netdrift/LICENSE-* share/doc/netdrift/THIRD-PARTY /usr/local/share/doc/netdrift/
EXPOSE 10947
ENTRYPOINT ["/usr/local/bin/netdrift"]
CMD ["run"]
