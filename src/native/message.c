#include "message.h"

void stored_ids_clear(struct stored_ids *stored_ids)
{
    g_clear_pointer(&stored_ids->topologies, g_hash_table_unref);
    g_clear_pointer(&stored_ids->assignments, g_hash_table_unref);
    g_clear_pointer(&stored_ids->supervisors, g_hash_table_unref);
    g_clear_pointer(&stored_ids->endpoints, g_hash_table_unref);
}

struct engine_message *engine_message_new(enum engine_message_kind kind)
{
    struct engine_message *message = g_new0(struct engine_message, 1);
    message->kind = kind;
    return message;
}

void engine_message_free(struct engine_message *message)
{
    g_clear_pointer(&message->command, command_free);
    g_free(message->object);
    g_free(message->path);
    g_clear_pointer(&message->delayed_event, delayed_event_free);
    stored_ids_clear(&message->stored_ids);
    g_free(message);
}

void engine_message_post_notice(void *mailbox, enum zk_notice notice, const char *path)
{
    struct engine_message *message = engine_message_new(MESSAGE_NOTICE);
    message->notice = notice;
    message->path = g_strdup(path);
    mailbox_post(mailbox, message);
}
