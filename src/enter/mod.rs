//! Runs the user's commands beside a result, or inside its build.
