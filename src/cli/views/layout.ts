import type { Detail, Layout } from '../../views/layout.ts';
import { notesWithFlags } from '../hints/index.ts';

export function layoutWithFlags(detail: Detail = 'clipped'): Layout {
  return { detail, notesOf: notesWithFlags, afterClipped: '; -o json has them all', afterFolded: '; --full shows all' };
}
