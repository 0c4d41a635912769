import { DRIFTED, OBJECT } from '../domain/looks.ts';
import { ObjectName } from '../domain/object-name.tsx';
import { classes } from '../lib/text.ts';
import type { VisibleRows } from '../lib/visible-rows.ts';
import { Icon } from '../ui/icon.tsx';
import { Status } from '../ui/status.tsx';
import type { TreeRow } from './tree-rows.ts';

interface Props {
  rows: readonly TreeRow[];
  visible: VisibleRows<HTMLDivElement>;
  home: string | undefined;
  onToggle: (row: TreeRow) => void;
  onOpen: (row: TreeRow) => void;
}

/** It has the keys of the WAI-ARIA tree pattern. */
export function ObjectTree({ rows, visible, home, onToggle, onOpen }: Props) {
  const onKey = (event: KeyboardEvent, row: TreeRow, index: number) => {
    const canFold = row.children.length > 0;
    const parent = () => rows.findLastIndex(({ level }, at) => at < index && level < row.level);
    const acts: Partial<Record<string, () => unknown>> = {
      Enter: () => onOpen(row),
      ' ': () => onOpen(row),
      ArrowRight: () => canFold && (row.isOpen ? visible.focus(index + 1) : onToggle(row)),
      ArrowLeft: () => (canFold && row.isOpen ? onToggle(row) : row.level > 1 && visible.focus(parent())),
    };
    const act = event.altKey || event.metaKey ? undefined : acts[event.key];
    if (act) event.preventDefault();
    act?.();
  };
  return (
    <div class="rows tree" role="tree" aria-label="Objects" {...visible.list}>
      {visible.indexes.map((index) => {
        const row = rows[index] as TreeRow;
        const canFold = row.children.length > 0;
        return (
          <div
            key={row.key}
            role="treeitem"
            tabIndex={index === visible.active ? 0 : -1}
            aria-level={row.level}
            aria-posinset={row.position}
            aria-setsize={row.siblings}
            aria-expanded={canFold ? row.isOpen : undefined}
            onClick={({ target }) => (canFold && (target as Element).closest('.fold') ? onToggle : onOpen)(row)}
            onKeyDown={(event) => onKey(event, row, index)}
            {...visible.row(index)}
          >
            <span class="tree-name" style={{ '--level': row.level }}>
              <span class="fold">{canFold && <Icon name="chevron" />}</span>
              <span class="clip">{row.status ? <ObjectName object={row.status.object} home={home} /> : row.kind}</span>
              {!row.status && <span class="count">{row.children.length.toLocaleString('en')}</span>}
            </span>
            <Status look={OBJECT[row.status?.state ?? 'ready']} />
            {row.status && <Remarks {...row.status} />}
          </div>
        );
      })}
    </div>
  );
}

function Remarks({ state, message, drift, kept, suspended, protected: protection }: NonNullable<TreeRow['status']>) {
  const text = state === 'ready' ? (drift ?? message) : message;
  return (
    <span class={classes('tree-remarks', state === 'ready' && !drift && 'muted')}>
      {drift && <Status look={DRIFTED} pill />}
      {kept && <span class="tag">Kept</span>}
      {suspended && <span class="tag">Suspended</span>}
      {protection && <span class="tag">Protected</span>}
      <span class="clip" title={text}>
        {text}
      </span>
    </span>
  );
}
