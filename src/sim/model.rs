//! Runs the model, which is the simulator's own x86-64 back end, on one function. The machine code is made once, and
//! the location lists once for each policy (see [`super::policy`]).

use index_vec::IndexVec;

use crate::ir::{Context, Function, NodeId};
use crate::sim::machine::{MachineCode, Scopes, VariableId};
use crate::sim::policy::Policy;
use crate::sim::salvage::{Provenance, Salvaged, salvage};
use crate::sim::track::{LocationList, locate_variables};

/// A module's position among the inputs. Metadata nodes are numbered within their module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ModuleId(pub usize);

/// A function's machine code, which all the policies share, and a [`Version`] of its debug info for each policy.
pub struct Lowered<'m, 'a> {
    pub module: ModuleId,
    pub context: &'m Context<'a>,
    pub subprogram: NodeId,
    pub code: MachineCode<'a>,
    pub scopes: Scopes,
    pub versions: Vec<Version<'a>>,
}

/// The function as one policy leaves it.
pub struct Version<'a> {
    pub function: Function<'a>,
    pub salvaged: Salvaged<'a>,
    pub lists: IndexVec<VariableId, LocationList>,
}

impl<'m, 'a> Lowered<'m, 'a> {
    pub fn new(
        function: Function<'a>,
        subprogram: NodeId,
        module: ModuleId,
        context: &'m Context<'a>,
        policies: &[Policy],
        provenance: Option<&Provenance>,
    ) -> Result<Self, String> {
        let version = |(mut function, policy): (Function<'a>, &Policy)| {
            let salvaged = salvage(&mut function, context, policy.rules, provenance);
            Version { function, salvaged, lists: IndexVec::new() }
        };
        let mut versions: Vec<_> = std::iter::repeat_n(function, policies.len()).zip(policies).map(version).collect();
        // Policies differ only in what the debug records say, so one version's code serves for all.
        let function = &versions[0].function;
        let code = MachineCode::lower(function, context).map_err(|cause| format!("@{}: {cause}", function.name))?;
        let scopes = Scopes::new(&code, function, subprogram, &context.metadata);
        for (version, policy) in versions.iter_mut().zip(policies) {
            version.lists =
                locate_variables((&mut version.function, &mut version.salvaged), (&code, &scopes), context, policy);
        }
        Ok(Self { module, context, subprogram, code, scopes, versions })
    }

    pub fn unit(&self) -> Option<NodeId> {
        self.context.metadata.node(self.subprogram, "unit")
    }

    pub fn shares_unit_with(&self, other: &Self) -> bool {
        self.module == other.module && self.unit() == other.unit()
    }

    pub fn symbol(&self) -> &'a str {
        self.versions[0].function.name
    }
}
