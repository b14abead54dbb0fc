//! Converts registers and spill slots between our names and regalloc2's, and looks up where regalloc2 put each virtual
//! register.

use regalloc2::{Allocation, Inst, PReg, ProgPoint, RegClass, VReg};

use super::VirtualId;
use super::target::{Place, Register, RegisterClass, XMM0};

pub fn physical(register: Register) -> PReg {
    match register.0.checked_sub(XMM0.0) {
        Some(vector) => PReg::new(vector.into(), RegClass::Float),
        None => PReg::new(register.0.into(), RegClass::Int),
    }
}

pub fn virtual_register(id: VirtualId, class: RegisterClass) -> VReg {
    VReg::new(id.index(), if class == RegisterClass::Vector { RegClass::Float } else { RegClass::Int })
}

pub fn id_of(register: VReg) -> VirtualId {
    VirtualId::new(register.vreg())
}

pub fn place(allocation: Allocation) -> Place {
    match allocation.as_reg() {
        Some(register) if register.class() == RegClass::Int => Place::Register(Register(register.hw_enc() as u16)),
        Some(register) => Place::Register(Register(XMM0.0 + register.hw_enc() as u16)),
        None => Place::Slot(allocation.index() as u32),
    }
}

/// Where each virtual register is over each part of its live range. An entry is the register's number, the start and
/// end of the part, and its place. The entries are sorted.
#[derive(Clone)]
pub struct Allocations(pub Vec<(u32, ProgPoint, ProgPoint, Allocation)>);

impl Allocations {
    pub fn after(&self, register: VirtualId, instruction: usize) -> Option<Place> {
        self.at(register, ProgPoint::after(Inst::new(instruction)))
    }

    pub fn before(&self, register: VirtualId, instruction: usize) -> Option<Place> {
        self.at(register, ProgPoint::before(Inst::new(instruction)))
    }

    fn at(&self, register: VirtualId, point: ProgPoint) -> Option<Place> {
        let label = register.raw();
        let started = self.0.partition_point(|&(other, from, ..)| (other, from) <= (label, point));
        let &(other, _, to, allocation) = self.0[..started].last()?;
        if other == label && point < to { Some(place(allocation)) } else { None }
    }
}
