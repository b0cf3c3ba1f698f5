"""tagrel.attachments: the application's tables that tagrel follows."""

from sqlalchemy import Connection

from tagrel_index.store.database import column


def unfollowed(db: Connection) -> list[str]:
    """The attached tables that have lost their trigger, as they do in a restore."""
    sql = """
        select source from tagrel.attachments where id not in (
            select tagrel._attachment_of(tgrelid) from pg_trigger where tgname = 'tagrel_follow') order by 1
    """
    return column(db, sql)
