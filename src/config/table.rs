//! Every setting. Its flag, variable and TOML key all follow from its name.

pub const VARIABLE_PREFIX: &str = "AMD_EXPORTER_";

pub struct Setting {
    pub name: &'static str,
    pub placeholder: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

impl Setting {
    pub fn variable(&self) -> String {
        VARIABLE_PREFIX.to_owned() + &self.name.to_uppercase().replace(['.', '-'], "_")
    }
}

pub const SETTINGS: &[Setting] = &[
    LISTEN_ADDRESS,
    CONFIG_FILE,
    ROOTFS,
    BACKEND,
    AMDSMI_LIBRARY,
    METRICS,
    DEVICES,
    TIMEOUT,
    INSTANCE_LABEL,
    DEMO,
    LOG_LEVEL,
    LOG_FORMAT,
];

pub const LISTEN_ADDRESS: Setting = Setting {
    name: "web.listen-address",
    placeholder: "ADDRESS",
    default: ":9450",
    help: "Where to serve: :PORT, HOST:PORT or [::1]:PORT",
};
pub const CONFIG_FILE: Setting =
    Setting { name: "config.file", placeholder: "FILE", default: "", help: "A TOML file of settings" };
pub const ROOTFS: Setting =
    Setting { name: "path.rootfs", placeholder: "FOLDER", default: "/", help: "Where the host's sys/ and proc/ are" };
pub const BACKEND: Setting =
    Setting { name: "backend", placeholder: "NAME", default: "auto", help: "How to read GPUs: amdsmi, sysfs or auto" };
pub const AMDSMI_LIBRARY: Setting = Setting {
    name: "amdsmi.library",
    placeholder: "PATH",
    default: "",
    help: "libamd_smi or its folder; else $ROCM_PATH/lib, /opt/rocm*/lib and the loader's path are searched",
};
pub const METRICS: Setting = Setting {
    name: "metrics",
    placeholder: "GROUPS",
    default: "all",
    help: "Groups of metrics, such as busy,temp,power, or none; `list` shows them",
};
pub const DEVICES: Setting = Setting {
    name: "devices",
    placeholder: "GPUS",
    default: "all",
    help: "GPUs by number (0,2-5) or PCI address, or none",
};
pub const TIMEOUT: Setting = Setting {
    name: "collect.timeout",
    placeholder: "DURATION",
    default: "3s",
    help: "Each device's deadline; a scrape's own timeout shortens it",
};
pub const INSTANCE_LABEL: Setting = Setting {
    name: "labels.instance",
    placeholder: "NAME",
    default: "block_instance",
    help: "The name of the label that tells a block's copies apart",
};
pub const DEMO: Setting = Setting {
    name: "demo",
    placeholder: "NODE",
    default: "false",
    help: "Serve a simulated 8 x MI300X node, or =mi300x-cpx, =radeon or =apu",
};
pub const LOG_LEVEL: Setting =
    Setting { name: "log.level", placeholder: "LEVEL", default: "info", help: "error, warn, info or debug" };
pub const LOG_FORMAT: Setting =
    Setting { name: "log.format", placeholder: "FORMAT", default: "logfmt", help: "logfmt or json" };
