# build-rpm defines the staged_ macros. The scriptlets are spelled out, since only a Red Hat host has systemd's macros.

# What EL9's rpm 4.16 reads, also in FIPS mode, whatever the build host prefers. Algorithm 8 is SHA-256.
%global _rpmformat 4
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8

# The files are packed as they were staged.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

Name: amd-exporter
Version: %{staged_version}
Release: 1.el9
Summary: %{staged_summary}
License: Apache-2.0
Requires(post): systemd
Requires(preun): systemd
Requires(postun): systemd

%description
%{staged_description}

%install
cp -a "%{staged_tree}/." "%{buildroot}"

%post
systemd-sysusers amd-exporter.conf || :
systemd-tmpfiles --create amd-exporter.conf || :
# The site's presets decide whether a new service is enabled.
if [ "$1" = 1 ]; then
    systemctl --no-reload preset amd-exporter.service || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" = 0 ]; then
    systemctl --no-reload disable amd-exporter.service || :
    if [ -d /run/systemd/system ]; then
        systemctl stop amd-exporter.service || :
    fi
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" != 0 ]; then
        systemctl try-restart amd-exporter.service || :
    fi
fi

%files
%dir /etc/amd-exporter
%config(noreplace) /etc/amd-exporter/config.toml
/usr/bin/amd-exporter
/usr/lib/systemd/system/amd-exporter.service
/usr/lib/sysusers.d/amd-exporter.conf
/usr/lib/tmpfiles.d/amd-exporter.conf
/usr/share/amd-exporter
# Whole folders, since these shells may not be installed to own them.
/usr/share/bash-completion
/usr/share/fish
/usr/share/zsh
%doc /usr/share/doc/amd-exporter
%doc /usr/share/man/man1/amd-exporter.1.gz
%license /usr/share/licenses/amd-exporter
