//! Kills, full disks and bad mirrors.
