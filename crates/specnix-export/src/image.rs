//! A target's run-time root as an OCI image, in one archive.
//!
//! The base and the vendor's libraries are layers of their own, so that a registry stores them once
//! for many builds.

use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use rayon::prelude::*;
use serde_json::{Value, json};
use specnix_base::digest::{Digest, Hashed};
use specnix_base::draft::Draft;
use specnix_plan::NodeId;

use super::settings::check_replaceable;
use super::tarball::{FILE_TIME, Tree, append};
use super::{Export, Exported, departures};

const TAG: &str = "latest";

struct Layer {
    role: &'static str,
    file: File,
    size: u64,
    packed: Digest,
    unpacked: Digest,
}

impl Export<'_> {
    /// Writes `NAME.oci.tar`, with what `specnix run` would show, less the debug info.
    pub fn oci(&self) -> Result<Exported> {
        let file = self.folder.join(format!("{}.oci.tar", self.name));
        let mark = self.settings_mark([&self.target().view]);
        // Better to refuse now than after an hour of compiling.
        check_replaceable(&file, &mark)?;
        let root = &self.target().run_time;
        let is_debug_info = |id: &NodeId| self.plan.graph[id].name.contains("-debuginfo-");
        let payloads = root.payloads.iter().filter(|id| !is_debug_info(id));
        // The lowest first. The links differ with the target, so they are kept out of the base.
        let parts = [
            ("base", root.base.clone()),
            ("vendor libraries", root.vendor.clone()),
            ("payload", payloads.cloned().collect()),
            ("links and users", vec![root.links.clone()]),
        ];
        let goals: Vec<_> = parts.iter().flat_map(|(_, ids)| ids).cloned().collect();
        let mut built = self.build(&goals)?.into_iter();
        let mut jobs = Vec::new();
        for (role, ids) in parts.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            let folders: Vec<_> = built.by_ref().take(ids.len()).collect();
            jobs.push((role, folders, self.spool().into_diagnostic()?));
        }
        let layers = jobs.into_par_iter();
        let layers = layers.map(|(role, folders, spool)| Layer::pack(role, &folders, spool));
        let layers = layers.collect::<io::Result<Vec<_>>>().into_diagnostic()?;

        check_replaceable(&file, &mark)?;
        self.write_image(&layers, &mark, &file).into_diagnostic()?;
        let unmet = root.unmet.iter();
        let notes = unmet.map(|it| format!("the image lacks {it}, which no BuildRequires pins"));
        Ok(Exported {
            files: vec![file],
            notes: notes.collect(),
            fit: None,
        })
    }

    fn write_image(&self, layers: &[Layer], mark: &str, place: &Path) -> io::Result<()> {
        let config = self.config(layers).to_string();
        let described = |kind, text: &str| descriptor(kind, Digest::of(text), text.len() as u64);
        let layer = |it: &Layer| descriptor("layer.v1.tar+gzip", it.packed, it.size);
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": media_type("manifest.v1+json"),
            "config": described("config.v1+json", &config),
            "layers": layers.iter().map(layer).collect::<Value>(),
        })
        .to_string();

        let reference = format!("localhost/{}:{TAG}", image_name(self.name));
        let mut entry = described("manifest.v1+json", &manifest);
        entry["annotations"] = json!({
            "org.opencontainers.image.ref.name": TAG,
            "io.containerd.image.name": reference,
        });
        let index = json!({
            "schemaVersion": 2,
            "mediaType": media_type("index.v1+json"),
            "manifests": [entry],
            "annotations": {"specnix.settings": mark},
        });
        // `docker load` reads this in place of the index.
        let for_docker = json!([{
            "Config": blob(Digest::of(&config)),
            "RepoTags": [reference],
            "Layers": layers.iter().map(|it| blob(it.packed)).collect::<Value>(),
        }]);

        let mut archive = tar::Builder::new(BufWriter::new(Draft::new(place)?));
        let layout = json!({"imageLayoutVersion": "1.0.0"});
        for (path, text) in [
            ("oci-layout".to_owned(), layout.to_string()),
            ("index.json".to_owned(), index.to_string()),
            ("manifest.json".to_owned(), for_docker.to_string()),
            (blob(Digest::of(&manifest)), manifest),
            (blob(Digest::of(&config)), config),
        ] {
            append(&mut archive, &path, text.len() as u64, text.as_bytes())?;
        }
        for layer in layers {
            append(&mut archive, &blob(layer.packed), layer.size, &layer.file)?;
        }
        archive.into_inner()?.into_inner()?.finish()
    }

    fn config(&self, layers: &[Layer]) -> Value {
        let target = self.target();
        let mut env = target.run_time.env.clone();
        if target.run_time.cuda.is_some() {
            // NVIDIA's container runtime passes the driver's libraries in only if they are asked for.
            let name = "NVIDIA_DRIVER_CAPABILITIES";
            env.insert(name.into(), "compute,utility".into());
            // Google's Kubernetes mounts the driver there, and sets no variable.
            for (name, folder) in [("LD_LIBRARY_PATH", "lib64"), ("PATH", "bin")] {
                let list = env.entry(name.into()).or_default();
                list.extend([":/usr/local/nvidia/", folder]);
            }
        }
        let spec = &self.plan.builds[&target.build].unit.source.spec;
        let mut labels = json!({
            "org.opencontainers.image.title": self.name,
            "org.opencontainers.image.description": target.description,
            "org.opencontainers.image.version": spec.version,
        });
        let builds = self.plan.builds_of(target).into_iter();
        let departed: Vec<_> = builds.flat_map(|(_, build)| departures(build)).collect();
        if !departed.is_empty() {
            labels["specnix.departures"] = departed.join("\n").into();
        }

        let created = jiff::Timestamp::from_second(self.time_of(&target.build).into());
        let created = created.expect("32 bits of seconds are a date").to_string();
        let step = |it: &Layer| json!({"created": created, "created_by": it.role});
        json!({
            "architecture": "amd64",
            "os": "linux",
            "created": created,
            "config": {
                "Cmd": ["/usr/bin/bash"],
                "Env": env.iter().map(|(name, value)| format!("{name}={value}")).collect::<Value>(),
                "Labels": labels,
            },
            "rootfs": {
                "type": "layers",
                "diff_ids": layers.iter().map(|it| format!("sha256:{}", it.unpacked)).collect::<Value>(),
            },
            "history": layers.iter().map(step).collect::<Value>(),
        })
    }
}

impl Layer {
    /// Joins folders, the topmost first.
    fn pack(role: &'static str, folders: &[PathBuf], spool: File) -> io::Result<Self> {
        let mut tree = Tree::default();
        for folder in folders {
            tree.add_below(folder, Path::new(""))?;
        }
        let mut out = Hashed::new(spool);
        let unpacked = tree.write(FILE_TIME, None, &mut out)?;
        let (mut file, packed, size) = out.finish();
        file.rewind()?;
        Ok(Self {
            role,
            file,
            size,
            packed,
            unpacked,
        })
    }
}

fn descriptor(kind: &str, digest: Digest, size: u64) -> Value {
    json!({"mediaType": media_type(kind), "digest": format!("sha256:{digest}"), "size": size})
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

fn blob(digest: Digest) -> String {
    format!("blobs/sha256/{digest}")
}

/// An image's name has no capitals, and punctuation only between its words.
fn image_name(target: &str) -> String {
    let words = target.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("-").to_ascii_lowercase()
}
