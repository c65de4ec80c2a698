// What surrounds every page, and which page is shown.
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Client } from './api/client';
import { follow } from './api/events';
import { type Session, SessionContext, useSession, useTicks } from './api/hooks';
import type { Identity } from './api/types';
import { AuditLog } from './pages/audit';
import { BuildPage } from './pages/build';
import { Keys } from './pages/keys';
import { Quotas } from './pages/quotas';
import { SandboxesPage } from './pages/sandboxes';
import { SnapshotTree } from './pages/snapshots';
import { TemplatesPage } from './pages/templates';
import { TenantPage, TenantsPage } from './pages/tenants';
import { SandboxPage } from './sandbox/page';
import { ROLES, visible } from './ui/format';
import { Icon, type IconName } from './ui/icons';
import { Notices } from './ui/notices';
import { Choice, Head } from './ui/parts';
import { href, useRoute } from './ui/route';
import { type Place, ShortcutHelp, useShortcuts } from './ui/shortcuts';
import { chooseTheme, chosenTheme, type Theme } from './ui/theme';

// Keys, builds and quotas change with no event.
const REFRESH_MILLISECONDS = 15_000;
const BURST_MILLISECONDS = 400;

const PLACES: (Place & { icon: IconName; needs?: 'isAdmin' | 'operator' })[] = [
  { name: 'sandboxes', label: 'Sandboxes', letter: 's', icon: 'box' },
  { name: 'snapshots', label: 'Snapshots', letter: 'f', icon: 'tree' },
  { name: 'templates', label: 'Templates', letter: 't', icon: 'layers' },
  { name: 'quotas', label: 'Quotas', letter: 'q', icon: 'gauge' },
  { name: 'keys', label: 'Keys', letter: 'k', icon: 'key', needs: 'isAdmin' },
  { name: 'audit', label: 'Audit log', letter: 'a', icon: 'list', needs: 'isAdmin' },
  { name: 'tenants', label: 'Tenants', letter: 'e', icon: 'people', needs: 'operator' },
];

const THEMES: [Theme, string][] = [
  ['system', 'Auto'],
  ['light', 'Light'],
  ['dark', 'Dark'],
];

function Page({
  place,
  id,
  tab,
}: {
  place: string | undefined;
  id: string | undefined;
  tab: string | undefined;
}) {
  const { tenant } = useSession().key;
  switch (place) {
    case 'sandboxes':
      return id ? <SandboxPage id={id} tab={tab} /> : <SandboxesPage />;
    case 'snapshots':
      return (
        <>
          <Head title="Snapshots" about="Each sandbox's snapshots, and the sandboxes that came from them." />
          <SnapshotTree />
        </>
      );
    case 'templates':
      return id ? <BuildPage id={id} /> : <TemplatesPage />;
    case 'quotas':
      return (
        <>
          <Head title="Quotas" about={`What the tenant “${tenant}” uses, and may use.`} />
          <Quotas tenant={tenant} />
        </>
      );
    case 'keys':
      return (
        <>
          <Head title="Keys" about={`Who can act as the tenant “${tenant}”.`} />
          <Keys tenant={tenant} />
        </>
      );
    case 'audit':
      return (
        <>
          <Head title="Audit log" about={`Who did what in the tenant “${tenant}”.`} />
          <AuditLog tenant={tenant} />
        </>
      );
    case 'tenants':
      return id ? <TenantPage name={id} tab={tab} /> : <TenantsPage />;
    default:
      return <Head title="No such page" about="It does not exist, or your key's role cannot see it." />;
  }
}

function useLiveSession(client: Client, identity: Identity): { session: Session; isConnected: boolean } {
  const [changes, setChanges] = useState(0);
  const [isConnected, setConnected] = useState(true);
  const revision = changes + useTicks(REFRESH_MILLISECONDS);
  const refresh = () => setChanges((count) => count + 1);

  useEffect(() => {
    let timer: number | undefined;
    const refreshSoon = () => {
      timer ??= setTimeout(() => {
        timer = undefined;
        refresh();
      }, BURST_MILLISECONDS);
    };
    const onConnection = (isOpen: boolean) => {
      setConnected(isOpen);
      if (isOpen) refreshSoon();
    };
    return follow(client, '/v1/events', { onEvents: refreshSoon, onConnection });
  }, [client]);

  const { role } = identity.key;
  const session = useMemo(
    () => ({
      ...identity,
      client,
      canWrite: role !== 'read_only',
      isAdmin: role === 'admin',
      revision,
      refresh,
    }),
    [client, identity, revision],
  );
  return { session, isConnected };
}

export function Shell({
  client,
  identity,
  onSignOut,
}: {
  client: Client;
  identity: Identity;
  onSignOut: () => void;
}) {
  const { session, isConnected } = useLiveSession(client, identity);
  const [name = 'sandboxes', id, tab] = useRoute();
  const [theme, setTheme] = useState(chosenTheme);
  const [showsHelp, setShowsHelp] = useState(false);
  const places = useMemo(() => PLACES.filter(({ needs }) => !needs || session[needs]), [identity]);
  const place = places.find((candidate) => candidate.name === name);
  useShortcuts(places, () => setShowsHelp(true));

  const main = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    main.current?.focus();
    scrollTo(0, 0);
  }, [name, id]);

  return (
    <SessionContext.Provider value={session}>
      <div class="shell">
        <button class="skip" onClick={() => main.current?.focus()}>
          Skip to the content
        </button>
        <aside>
          <div class="brand">
            <img src="icon.svg" alt="" width="24" height="24" />
            Airlock
          </div>
          <nav aria-label="Main">
            {places.map((each) => (
              <a key={each.name} href={href(each.name)} aria-current={each === place ? 'page' : undefined}>
                <Icon name={each.icon} />
                {each.label}
              </a>
            ))}
          </nav>
          <footer>
            <div class="who">
              <strong>{visible(identity.key.name)}</strong>
              {identity.operator ? 'Operator' : ROLES[identity.key.role]} · {identity.key.tenant}
            </div>
            <Choice
              label="Theme"
              options={THEMES}
              value={theme}
              onChange={(chosen) => {
                chooseTheme(chosen);
                setTheme(chosen);
              }}
            />
            <div class="links">
              <button class="text" onClick={() => setShowsHelp(true)}>
                Shortcuts
              </button>
              <a href="licenses.txt">Licences</a>
              <button class="text" onClick={onSignOut}>
                Sign out
              </button>
            </div>
          </footer>
        </aside>
        <main ref={main} tabIndex={-1}>
          {!isConnected && (
            <p class="warning" role="status">
              Live updates have stopped. Reconnecting…
            </p>
          )}
          <Page key={`${name}/${id ?? ''}`} place={place?.name} id={id} tab={tab} />
        </main>
      </div>
      {showsHelp && <ShortcutHelp places={places} onClose={() => setShowsHelp(false)} />}
      <Notices />
    </SessionContext.Provider>
  );
}
