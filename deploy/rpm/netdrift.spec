# `cargo xtask package --all` builds the files, and defines the netdrift_ macros.

# The files are finished, and the binary may be for another architecture.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _buildhost localhost
%global _binary_payload w6.xzdio

Name: netdrift
Version: %{netdrift_version}
Release: %{netdrift_revision}
Summary: Reports network drift, and which process caused it
License: MIT OR Apache-2.0
AutoReqProv: no
Requires: libc.so.6(GLIBC_%{netdrift_glibc})(64bit), libgcc_s.so.1()(64bit), systemd
Requires(post): systemd

%description
netdrift watches a node's network and firewall with eBPF. It tells
Prometheus what has drifted, which traffic that has cut off and who did it,
and prints the commands that undo it.

%install
mkdir -p %{buildroot}
cp -a %{netdrift_root}/. %{buildroot}

%post
systemd-sysusers netdrift.conf
# At the first install only, so that an operator's `disable` lasts.
if [ "$1" = 1 ]; then
    systemctl --no-reload enable netdrift.service || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" = 1 ]; then action=start; else action=try-restart; fi
    systemctl $action netdrift.service || :
fi

%preun
# On an upgrade the new daemon is already running.
if [ "$1" = 0 ]; then
    systemctl --no-reload disable netdrift.service || :
    if [ -d /run/systemd/system ]; then
        systemctl stop netdrift.service || :
    fi
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%files
%dir /etc/netdrift
%config(noreplace) /etc/netdrift/config.toml
%config(noreplace) /etc/default/netdrift
/usr/bin/netdrift
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
/usr/share/netdrift
%doc /usr/share/doc/netdrift
%doc /usr/share/man/man1/*
%doc /usr/share/man/man5/*
