//! Decides `and`, `or`, `if` and `unless` by what a root holds, as dnf does.

use specnix_resolve::Presence;
use specnix_spec::{Operator, Requirement};

/// How a root stands to each simple requirement.
pub(super) struct RichDecider<'a> {
    pub presence: &'a dyn Fn(&Requirement) -> Presence,
    /// Whether a spec of the project provides it. That wins over a repository's package.
    pub is_offered: &'a dyn Fn(&Requirement) -> bool,
}

/// Why a root should take a simple requirement. The surest reasons go first, since what they add
/// may settle the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    Needed,
    Chosen,
    /// A condition is false so far.
    Otherwise,
}

impl RichDecider<'_> {
    pub(super) fn holds(&self, requirement: &Requirement) -> bool {
        match requirement.compound() {
            Some((operator, operands)) => operator.holds(operands, |it| self.holds(it)),
            None => (self.presence)(requirement) == Presence::Installed,
        }
    }

    /// The simple requirements through which the root meets this one, or would.
    pub(super) fn parts<'r>(
        &self,
        requirement: &'r Requirement,
        reason: Reason,
    ) -> Vec<(Reason, &'r Requirement)> {
        match requirement.compound() {
            None => vec![(reason, requirement)],
            Some((Operator::Or, operands)) => {
                if let Some(held) = operands.iter().find(|it| self.holds(it)) {
                    return self.parts(held, reason);
                }
                let possible = || operands.iter().filter(|it| self.can_hold(it));
                let is_own = |it: &&Requirement| it.simple_parts().into_iter().all(self.is_offered);
                let chosen = possible().find(is_own).or_else(|| possible().next());
                self.parts(chosen.unwrap_or(&operands[0]), reason.max(Reason::Chosen))
            }
            Some((operator @ (Operator::If | Operator::Unless), operands)) => {
                let condition = self.holds(&operands[1]);
                let reason = if condition { reason } else { Reason::Otherwise };
                let branch = operator.branch(operands, condition);
                branch.map_or_else(Vec::new, |it| self.parts(it, reason))
            }
            Some((_, all)) => all.iter().flat_map(|it| self.parts(it, reason)).collect(),
        }
    }

    fn can_hold(&self, requirement: &Requirement) -> bool {
        match requirement.compound() {
            None => {
                (self.is_offered)(requirement)
                    || (self.presence)(requirement) != Presence::Unavailable
            }
            Some((operator @ (Operator::If | Operator::Unless), operands)) => {
                let branch = operator.branch(operands, self.holds(&operands[1]));
                branch.map_or(operator == Operator::If, |it| self.can_hold(it))
            }
            Some((operator, operands)) => operator.holds(operands, |it| self.can_hold(it)),
        }
    }
}
