import type { ComponentChildren } from 'preact';
import type { ObjectRef } from '../api/types.ts';
import { OBJECT } from '../domain/looks.ts';
import { ObjectName } from '../domain/object-name.tsx';
import { objectKey } from '../domain/paths.ts';
import { useParam } from '../lib/router.ts';
import { matches, sentence } from '../lib/text.ts';
import { Empty } from '../ui/empty.tsx';
import { More, useFirst } from '../ui/more.tsx';
import { Search } from '../ui/search.tsx';
import { Status, type Look } from '../ui/status.tsx';

export interface Column {
  readonly cluster: string;
  readonly look: Look;
  readonly detail?: ComponentChildren;
  /** Nothing is known of its objects. */
  readonly isUnread?: boolean;
}

export interface Cell {
  readonly look: Look;
  readonly message?: string | undefined;
  readonly note?: string | undefined;
  readonly href?: string;
}

export interface Row {
  readonly object: ObjectRef;
  /** By cluster. */
  readonly cells: ReadonlyMap<string, Cell>;
  /** What is wrong with the object as a whole. */
  readonly problem?: string | undefined;
}

interface Props {
  columns: readonly Column[];
  /** Headings over runs of columns. */
  groups?: readonly { readonly title: string; readonly span: number }[] | undefined;
  rows: readonly Row[];
  home?: string | undefined;
}

const isOff = ({ look }: Cell) => look.tone !== 'good' && look.tone !== 'quiet';
const needsLook = ({ cells, problem }: Row) => Number(Boolean(problem) || [...cells.values()].some(isOff));

/** Objects by clusters, trouble first. */
export function Grid({ columns, groups, rows, home }: Props) {
  const search = useParam('q') ?? '';
  const found = rows.filter(({ object }) => matches(search, objectKey(object)));
  const [shown, rest] = useFirst(
    found.sort((a, b) => needsLook(b) - needsLook(a)),
    100,
  );
  return (
    <>
      <div class="toolbar">
        <Search label="Search objects" />
      </div>
      <div class="card">
        <div class="grid" role="region" aria-label="Objects by cluster" tabIndex={0}>
          <table>
            <thead>
              {groups && (
                <tr class="grid-groups">
                  <td />
                  {groups.map(({ title, span }) => (
                    <th key={title} colSpan={span} scope="colgroup">
                      {title}
                    </th>
                  ))}
                </tr>
              )}
              <tr>
                <th scope="col">Object</th>
                {columns.map(({ cluster, look, detail }) => (
                  <th key={cluster} scope="col">
                    <span class="grid-cluster">
                      <b>{cluster}</b> <Status look={look} pill />
                    </span>
                    {detail}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {shown.map(({ object, cells, problem }) => (
                <tr key={objectKey(object)}>
                  <th scope="row">
                    <ObjectName object={object} home={home} />
                    {problem && <small>{sentence(problem)}</small>}
                  </th>
                  {columns.map(({ cluster, isUnread }) => (
                    <GridCell key={cluster} cell={isUnread ? { look: OBJECT.unknown } : cells.get(cluster)} />
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
        {found.length === 0 && (
          <Empty icon="search" title={search ? 'No object matches' : 'No objects yet'}>
            <p>
              {search
                ? 'Search by kind or name, with fewer words.'
                : 'They appear here once they are placed in a cluster.'}
            </p>
          </Empty>
        )}
        <More {...rest} />
      </div>
    </>
  );
}

function GridCell({ cell }: { cell: Cell | undefined }) {
  if (!cell)
    return (
      <td class="muted">
        <span aria-hidden="true">–</span>
        <span class="unseen">Not there</span>
      </td>
    );
  const Tag = cell.href ? 'a' : 'span';
  return (
    <td class={isOff(cell) ? `off ${cell.look.tone}` : undefined}>
      <Tag href={cell.href}>
        <Status look={cell.look} /> {cell.note && <span class="tag">{cell.note}</span>}
        {isOff(cell) && cell.message && <small>{cell.message}</small>}
      </Tag>
    </td>
  );
}
