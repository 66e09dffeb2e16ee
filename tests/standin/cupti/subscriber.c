/* Attachment to the driver, and the one subscriber to its calls. */
#include "tests/standin/cupti/activity.h"
#include "tests/standin/support.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUpti_Subscriber_st {
    CUpti_CallbackFunc callback;
    void *user_data;
    bool enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
} subscriber;

static void driver_call(CUpti_CallbackId id, const CUpti_CallbackData *call)
{
    pthread_mutex_lock(&lock);
    CUpti_CallbackFunc callback = subscriber.enabled[id] ? subscriber.callback : NULL;
    void *user_data = subscriber.user_data;
    pthread_mutex_unlock(&lock);
    if (callback)
        callback(user_data, CUPTI_CB_DOMAIN_DRIVER_API, id, call);
}

__attribute__((constructor)) static void attach(void)
{
    static const struct observer observer = {driver_call, activity_kernel_queued,
                                             activity_kernel_finished};
    standin_observe(&observer);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                           void *user_data)
{
    pthread_mutex_lock(&lock);
    bool is_free = !subscriber.callback && !setting_is_on("STANDIN_CUPTI_OWNED");
    if (is_free) {
        subscriber = (struct CUpti_Subscriber_st){.callback = callback, .user_data = user_data};
        *handle = &subscriber;
    }
    pthread_mutex_unlock(&lock);
    return is_free ? CUPTI_SUCCESS : CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
    if (handle != &subscriber)
        return CUPTI_ERROR_INVALID_PARAMETER;
    pthread_mutex_lock(&lock);
    subscriber.callback = NULL;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (handle != &subscriber)
        return CUPTI_ERROR_INVALID_PARAMETER;
    pthread_mutex_lock(&lock);
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < LENGTH(subscriber.enabled))
        subscriber.enabled[id] = enable;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}
