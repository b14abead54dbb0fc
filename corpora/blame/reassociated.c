/* Reassociation folds `slot - 1` into the sum, and kills its record. */
struct Place { int page, row, column; };
int offsets[8];
long locate(struct Place *p) {
  int page = p->page, row = p->row;
  int slot = p->column;
  slot -= 1;
  return page + offsets[row] + slot;
}
